"""What a figure says of its fit, as mathematics in plain characters: no name is read as markup."""

import math
import re

from sumsq.design.roles import is_given_as_values
from sumsq.formula.algebra import times
from sumsq.formula.function_registry import Basis, is_call_of
from sumsq.formula.spelling import factor_label
from sumsq.formula.tree import Node, Sum
from sumsq.inference.estimate import Estimate
from sumsq.linalg import Weighting
from sumsq.typeset import cell_width
from sumsq.views.summary import is_centred

_LONGEST_EQUATION = 64
_RAISED = str.maketrans("0123456789-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻")
_SIGNS = {" * ": "·", "-": "−", "sqrt(": "√(", "log10(": "log₁₀(", "log2(": "log₂("}
_SIGNS |= {">=": "≥", "<=": "≤", "!=": "≠", "==": "=", "%in%": "∈"}
_HELD = "\ue000"  # stands for a name or a quoted text, while the signs around it are rewritten


def mathematics(node: Node) -> str:
    """x² for x^2, √x for sqrt(x), and a·b for I(a * b)."""
    names: list[str] = []

    def hold(name: str) -> str:
        names.append(name)
        return f"{_HELD}{len(names) - 1}{_HELD}"

    text = re.sub(r'"(?:\\.|[^"\\])*"', lambda found: hold(found[0]), factor_label(node, hold))
    if text.startswith("I("):
        text = text[2:-1]
    text = re.sub(r"\^(-?\d+)(?![\d./e])", lambda found: found[1].translate(_RAISED), text)
    for typed, sign in _SIGNS.items():
        text = text.replace(typed, sign)
    text = re.sub(rf"√\(({_HELD}\d+{_HELD})\)(?![⁰¹²³⁴⁵⁶⁷⁸⁹⁻^])", r"√\1", text)
    return re.sub(rf"{_HELD}(\d+){_HELD}", lambda found: names[int(found[1])], text)


def response_of(estimate: Estimate) -> str:
    return mathematics(estimate.spec.formula.response.expression)


def number(value: float, digits: int = 4) -> str:
    mantissa, _, exponent = f"{value + 0.0:.{digits}g}".partition("e")
    if exponent and 0 < int(exponent) < 7:
        mantissa, exponent = f"{float(f'{mantissa}e{exponent}'):.0f}", ""
    power = f"×10{str(int(exponent)).translate(_RAISED)}" if exponent else ""
    return mantissa.replace("-", "−") + power


def equation(estimate: Estimate) -> str | None:
    """As in "y = 1.5 − 2 x + 0.3 x²". None if it is long, or has levels, splines or dates."""
    spec, formula = estimate.spec, estimate.spec.formula
    is_basis = (is_call_of(f.expression, Basis) for term in formula.terms for f in term)
    if spec.levels or spec.times or formula.absorbed or any(is_basis):
        return None
    columns = [""] * formula.intercept
    columns += [_multiplier(times(*(f.expression for f in term))) for term in formula.terms]
    digits = _digits(estimate)
    terms = [
        f"{'−' if coef < 0 else '+'} {number(abs(coef), digits)} {column}".rstrip()
        for coef, column in zip(estimate.coef.tolist(), columns, strict=True)
        if not math.isnan(coef)
    ]
    terms += [f"+ {_multiplier(offset.expression)}" for offset in formula.offsets]
    right = " ".join(terms or ["+ 0"])
    text = f"{response_of(estimate)} = {'−' * right.startswith('−')}{right[2:]}"
    return text if cell_width(text) <= _LONGEST_EQUATION else None


def _multiplier(node: Node) -> str:
    text = mathematics(node)
    needs_brackets = factor_label(node).startswith("I(") and (
        isinstance(node, Sum) or not re.fullmatch(r"[^\d\s−][^\s]*", text)
    )
    return f"({text})" if needs_brackets else text


def _digits(estimate: Estimate) -> int:
    """Four, and as many more as the terms lose by cancelling."""
    factorization = estimate.factorization
    spread = math.sqrt(max(factorization.mss + factorization.rss, 0))
    cancellation = float(factorization.contributions.sum()) / spread if spread else 1.0
    return 2 + math.ceil(math.log10(min(max(cancellation, 100), 1e15)))


def statistics_of(estimate: Estimate) -> str:
    """n, R², and any weights, penalty or robust errors."""
    settings, roles = estimate.settings, estimate.settings.roles
    parts = [f"n = {estimate.nobs:,}"]
    overall = "R²" if is_centred(estimate) else "uncentred R²"
    for name, r2 in ((overall, estimate.r2), ("within R²", estimate.r2_within)):
        if math.isfinite(r2):
            # 0.99996 must not read as 1.
            decimals = min(max(3, 1 - math.floor(math.log10(1 - r2))), 9) if r2 < 1 else 0
            parts.append(f"{name} = {r2:.{decimals}f}".replace("-", "−"))
    if roles.weights:
        name = mathematics(roles.weights_from) if roles.weights_from else roles.weights
        if roles.weighting is Weighting.ERRORS:
            parts.append("weighted by the errors" + f" {name}" * (not is_given_as_values(name)))
        else:
            parts.append("weighted" if is_given_as_values(name) else f"weights {name}")
    if estimate.parts.instruments:
        parts.append("two-stage")
    if not settings.estimator.has_errors:
        parts.append(settings.estimator.title.lower())
    elif roles.clusters:
        named = [name for name in roles.clusters if not is_given_as_values(name)]
        parts.append("clustered" + f" by {' and '.join(named)}" * bool(named))
    elif not (settings.cov.is_classical or settings.cov.errors_are_known):
        parts.append(f"{estimate.cov_type} errors")
    return ",  ".join(parts)
