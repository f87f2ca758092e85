"""A saved model of any released format, as one of the newest."""

from sumsq.json_values import Json

FORMAT = 2


def migrated(model: Json, version: int) -> Json:
    return _from_format_1(model) if version == 1 else model


def _from_format_1(model: Json) -> Json:
    renamed = {
        "basis": "l_inverse",
        "upper": "d_lt",
        "grain": "rank_tolerance",
        "unit_se": "unscaled_se",
        "doubt": "variance_error",
        "rss_doubt": "rss_error",
    }
    factorization = {renamed.get(key, key): value for key, value in model["solution"].items()}
    settings, covariance = model["settings"], model["covariance"]
    ridge, lags = settings["ridge"], covariance["lags"]
    settings = settings | {"panel": None, "drops_singletons": True}
    settings |= dict.fromkeys(["rows_of", "weights_from", "where", "time_step", "tuning"])
    factorization |= {"sums": None, "absorbed": 0, "tss": None, "tss_within": None}
    factorization["interchangeable"] = None
    covariance = covariance | {"changes": covariance["direct"], "clipping": None}
    return model | {
        "booleans": [],  # each was a column of 0 and 1, in interactions too
        "columns": None,  # every name was one
        "learned": {},
        "date_formats": {},
        "time_zones": {},
        "boolean_columns": [],
        "settings": settings | {"predicts_any_row": True},
        "estimator": {"name": "ridge", "ridge": ridge} if ridge else {"name": "ols"},
        "cov": {"name": covariance["kind"]} | ({} if lags is None else {"lags": lags}),
        "factorization": factorization,
        "covariance": covariance | {"small_sample": None},
    }
