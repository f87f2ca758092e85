"""What statsmodels, scikit-learn, fixest and R call the parts of a fit, and what they are here."""

_OF_ONE_FIT = {
    "summary summary2": "print(fit), or fit.table() for the coefficients",
    "tidy coeftable summary_frame": "fit.table()",
    "params coef_ coefs coefficients": "fit.coef, in the order of fit.names",
    "intercept_ intercept": 'fit["Intercept"].coef',
    "bse stderr std_err std_errors": "fit.se",
    "tvalues tstat tstats": "fit.t",
    "pvalues pvalue": "fit.p",
    "confint": "fit.conf_int()",
    "cov_params cov": "fit.vcov",
    "resid resids": "fit.residuals()",
    "fittedvalues fitted_values": "fit.fitted()",
    "rsquared r_squared score": "fit.r2",
    "rsquared_adj adj_r_squared": "fit.adj_r2",
    "ssr sse deviance": "fit.rss",
    "mse_resid scale": "fit.sigma ** 2",
    "fvalue fstatistic": "fit.f",
    "f_pvalue": "fit.f_p",
    "llf logLik": "fit.loglik",
    "AIC": "fit.aic",
    "BIC": "fit.bic",
    "df_residual": "fit.df_resid",
    "rank_": "fit.rank",
    "exog_names feature_names_in_": "fit.names",
    "f_test wald_test linear_hypothesis": 'fit.test("a = b")',
    "t_test lincom nlcom": 'fit.estimate("a + b")',
    "t_test_pairwise": 'fit.pairs("g")',
    "emmeans": 'fit.means("g")',
    "get_margeff margins avg_slopes": 'fit.slopes("x")',
    "compare_f_test": "sumsq.anova(small, large)",
    "wald_test_terms": "fit.anova(type=3)",
    "get_prediction": 'fit.predict(new, interval="confidence")',
    "get_influence hatvalues rstudent cooks_distance": "fit.influence()",
    "get_robustcov_results HC0_se HC1_se HC2_se HC3_se": 'fit.se, of a fit made with cov="HC3"',
    "fixef": "fit.effects()",
    "fit": "it as it is: sumsq.fit has already fitted it",
}
_HERE = {name: ours for names, ours in _OF_ONE_FIT.items() for name in names.split()}
# Those that `Fits` has too.
_OF_MANY = (
    "fit.coef", "fit.se", "fit.t", "fit.p", "fit.r2", "fit.adj_r2", "fit.sigma ** 2",
    "fit.table()", "fit.conf_int()", "fit.fitted()", "fit.residuals()", "fit.names", "print(fit)",
)  # fmt: skip


def missing_attribute(result: object, name: str, is_many: bool = False) -> AttributeError:
    message = f"{type(result).__name__!r} object has no attribute {name!r}"
    if (ours := _HERE.get(name)) is None:
        return AttributeError(message, name=name, obj=result)
    if is_many and ours.partition(",")[0] in _OF_MANY:
        ours = ours.replace("fit.", "fits.").replace("(fit)", "(fits)")
    elif is_many and "fit." in ours:
        ours += ", where fit = fits[key]"
    return AttributeError(f"{message}. Use {ours}.")
