"""Which coefficients `keep=` and `drop=` mean, and which share a row when fits are compared."""

from collections.abc import Callable, Container, Iterable, Sequence
from fnmatch import fnmatchcase

from sumsq.design.spec import Spec
from sumsq.errors import SumsqError, unknown_name
from sumsq.formula.coefficient_names import CoefficientNames, terms_called
from sumsq.inference.estimate import Estimate

Names = str | Sequence[str] | None


def coefficients_meant(specs: Sequence[Spec], wanted: Names, option: str) -> list[str]:
    """The names in any of the models, in the order that they were asked for."""
    texts = [wanted] if isinstance(wanted, str) else wanted
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise SumsqError(f'{option}= takes a name or a list of names, such as ["x", "z"].')
    meant: list[str] = []
    for text in texts:
        found = [name for spec in specs for name in _meant_by(text, spec)]
        if not found:
            known = dict.fromkeys(name for spec in specs for name in spec.names)
            raise unknown_name(text, list(known), "coefficient")
        meant += found
    return list(dict.fromkeys(meant))


def _meant_by(text: str, spec: Spec) -> list[str]:
    """One coefficient, or else all of a term's, or else those that fit a pattern with *."""
    if (place := CoefficientNames(spec.names).find(text)) is not None:
        return [spec.names[place]]
    terms = CoefficientNames(spec.term_names)
    places = [terms.find(name) for name in terms_called(text) or [text]]
    if found := [spec.names[j] for k in places if k is not None for j in spec.term_columns[k]]:
        return found
    pattern = text.replace("[", "[[]")  # a bracket is part of a name, and opens no set of letters
    with_levels = pattern + "[[]*"  # "year" stands for year[2019]:treated and its kin
    return [n for n in spec.names if fnmatchcase(n, pattern) or fnmatchcase(n, with_levels)]


def sharing_rows(
    names: Iterable[str], fits: Sequence[Container[str]], label_of: Callable[[str], str]
) -> list[list[str]]:
    """The names in each row. Those renamed alike share one, unless one fit has two of them."""
    rows: list[list[str]] = []
    rows_by_label: dict[str, list[list[str]]] = {}
    for name in names:
        alike = rows_by_label.setdefault(label_of(name), [])
        for row in alike:
            if not any(name in fit and other in fit for fit in fits for other in row):
                row.append(name)
                break
        else:
            rows.append([name])
            alike.append(rows[-1])
    return rows


def place_in(estimate: Estimate, row: Sequence[str]) -> int | None:
    """The position of the fit's coefficient among those that share a row, if it has one."""
    own = (estimate[name].name for name in row if name in estimate)
    return next(map(estimate.spec.names.index, own), None)
