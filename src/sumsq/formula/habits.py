"""What people type from habits of R, patsy and fixest that is not here, and what to write."""

_LACKING = "sumsq does not have it."
_SPLINE = "Penalised smooths are not here. For a regression spline, write ns(x, df=4)."
_COMPUTE = f"{_LACKING} Compute it as a column first."
_MODELS = "A formula is one model. Fit each, or for several responses write cbind(y1, y2) ~ x."

_FUNCTIONS = {
    "s te ti t2 lo pspline smooth.spline": _SPLINE,
    "cr rcs": "For a natural cubic spline, write ns(x, df=4).",
    "cc": "Cyclic splines are not here. Write sin(2*pi*t/12) + cos(2*pi*t/12).",
    "polym": "Write the powers and products, as in poly(x, 2) + poly(z, 2) + x:z.",
    "standardize zscore": "Write scale(x), which divides by the standard deviation on n - 1.",
    "std var": "Write sd(x), which is on n - 1, or sd(x)^2.",
    "week isoweek wday dayofweek": "Write weekday(d), in which Monday is 1, or yday(d) %/% 7.",
    "sw sw0 csw csw0 mvsw": _MODELS,
    "sunab": f"{_LACKING} For an event study, write y ~ i(period, treat, ref=-1) | unit + year.",
    "fe absorb": "Absorb effects after a bar, as in y ~ x | firm + year.",
    "cluster": "Give clusters as an option: cluster=, or --cluster.",
    "weights": "Give weights as an option: weights=, or --weights.",
    "Error strata": "There are no error strata. Absorb the subjects, as in y ~ x | subject.",
    "Surv": "There are no survival models.",
    "clip winsorize": "Write pmin(pmax(x, low), high).",
    "between": "Write I(x >= low & x <= high).",
    "isin": 'Write I(g %in% c("a", "b")).',
    "missing isna isnull notna notnull": "Write is.na(x), or I(!is.na(x)).",
    "fillna coalesce nan_to_num replace_na": "Write ifelse(is.na(x), 0, x).",
    "shift": "Write lag(x, 1), with order= and panel= as options.",
    "astype as.character str": "For a category write C(x), and for 0 and 1 as.numeric(x > 0).",
    "as.Date ymd to_datetime": 'Dates are read as such. Compare one with text: d >= "2022-01-01".',
    "format months weekdays": "For a category of months or weekdays, write C(month(d)).",
    "qcut ntile bin": "Write cut(x, c(0, 18, 65, Inf)), with the limits as numbers.",
    "case_when": "Write ifelse(a, 1, ifelse(b, 2, 3)), and C() round it for a category.",
    "paste paste0": "For the combinations of two categories, write interaction(a, b).",
    "droplevels": "Unused levels are always dropped, so write the column alone.",
    "logit qlogis": "Write log(p / (1 - p)).",
    "rank cumsum ave rollmean rowSums rowMeans sum reorder": _COMPUTE,
    "c cbind": "It lists responses, as in cbind(y1, y2) ~ x. Join predictors with +.",
}
_BY_FUNCTION = {name: advice for names, advice in _FUNCTIONS.items() for name in names.split()}

_CONDITION = "A condition goes inside I(), as in I(x > 0). To choose rows, pass where=."
_BY_SIGN = {
    **dict.fromkeys(["<", "<=", ">", ">=", "==", "!=", "!"], _CONDITION),
    **dict.fromkeys(["%%", "%/%"], "Arithmetic goes inside I(), as in I(x %% 2)."),
    "=": "To compare, write ==.",
    "&": "Write a:b for an interaction, or I(a > 0 & b > 0) for a condition.",
    "$": "Name a column alone, without its data frame.",
    "[": "Name a column alone, without its data frame. To choose rows, pass where=.",
    "{": "Arithmetic goes inside I(), as in I(x + 1).",
    "#": "Write a:b for an interaction, and a * b for it and its terms.",
    "@": "Formulas see only the data's columns. Write the number itself.",
    "/": "For a whole quotient, write %/%.",
    "%": "For a remainder, write I(x %% 2).",
    "text": 'Text is only ever compared, as in I(g == "a"). A column goes without quotes.',
    **dict.fromkeys("'\"", "This quote is never closed."),
}


def advice_on_function(name: str) -> str | None:
    """`name` may have a prefix, as np.clip and x.fillna do."""
    return _BY_FUNCTION.get(name) or _BY_FUNCTION.get(name.replace("::", ".").rpartition(".")[2])


def advice_on_sign(kind: str) -> str | None:
    return _BY_SIGN.get(kind)


def advice_on_name(name: str, next_sign: str) -> str:
    """For a name that is no column."""
    if name in ("NA", "NaN", "nan", "np.nan", "None", "NULL"):
        return "To test for a missing cell, write is.na(x). To leave rows out, pass where=."
    if name in ("EntityEffects", "TimeEffects"):
        return _BY_FUNCTION["absorb"]
    if name.startswith(("i.", "c.", "L.", "D.")):
        return "For Stata's i.g, c.x, L.x and D.x, write C(g), x, lag(x) and diff(x)."
    if ".dt." in name:
        return "For the parts of a date, write year(d), month(d) or weekday(d)."
    return _BY_SIGN[next_sign] if next_sign in ("$", "[") else ""
