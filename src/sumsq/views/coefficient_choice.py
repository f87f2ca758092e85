"""Which coefficients `keep=` and `drop=` mean."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from sumsq.design.spec import Spec
from sumsq.errors import SumsqError, unknown_name
from sumsq.formula.coefficient_names import CoefficientNames, terms_called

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
