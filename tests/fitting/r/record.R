# Records R's answers for seeded data. tests/fitting/test_references.py checks every file written.
# To add a case, add a line at the end and run, from this folder: Rscript record.R
# Needs sandwich, lmtest, car and jsonlite.
suppressMessages({ library(sandwich); library(lmtest); library(car); library(jsonlite) })

# Draw any new column after the others, so that they keep their values.
set.seed(1)
n <- 90
d <- data.frame(x = round(rnorm(n, 10, 2), 2), z = round(runif(n, 1, 5), 2))
d$g <- sample(c("a", "b", "c"), n, TRUE)
d$h <- sample(c("u", "v"), n, TRUE)
d$firm <- rep(1:15, each = 6)
d$year <- rep(1:6, 15)
d$time <- sample(n)
d$w <- round(runif(n, 0.2, 4), 1)
d$o <- round(rnorm(n), 1)
noise <- rnorm(15)[d$firm] + rnorm(6)[d$year] + rnorm(n) * d$z / 2
d$y <- round(8 + 0.5 * d$x - d$z + (d$g == "b") * d$x / 5 + (d$h == "v") + noise, 2)
d$total <- d$x + d$z
d$nested <- ifelse(d$g == "c", "u", d$h)  # g * nested has an empty cell
d$sector <- d$firm %% 2
d$gappy <- replace(d$z, c(20, 41, 77), NA)
d$b <- runif(n) < 0.4
write.csv(d, "data.csv", row.names = FALSE, quote = FALSE)
d <- read.csv("data.csv")

ROWS <- 1:5  # whose predictions and influence are recorded

covariance <- function(m, data, cov, cluster, lag, order) {
  if (length(cluster)) return(vcovCL(m, data[cluster], type = "HC1", multi0 = FALSE))
  switch(cov,
    classical = vcov(m, complete = FALSE),
    HAC = NeweyWest(m, lag, order.by = if (length(order)) data[[order]], prewhite = FALSE),
    vcovHC(m, cov))
}

predictions <- function(m, V, df, w) {
  x <- model.matrix(m)[ROWS, rownames(V), drop = FALSE]
  fit <- fitted(m)[ROWS]
  variance <- rowSums(x %*% V * x)
  conf <- qt(0.975, df) * sqrt(variance)
  pred <- qt(0.975, df) * sqrt(variance + sigma(m)^2 / w[ROWS])
  list(rows = ROWS - 1, fit = fit, conf_low = fit - conf, conf_high = fit + conf,
       pred_low = fit - pred, pred_high = fit + pred)
}

# Past 30 rows, dwtest's algorithm keeps only about 6 digits. Imhof's integral gives the others.
durbin_watson_p <- function(dw, X) {
  if (nrow(X) <= 30) return(dw$p.value)
  residual_basis <- qr.Q(qr(X), complete = TRUE)[, -seq_len(ncol(X))]
  weights <- svd(diff(residual_basis))$d^2 - dw$statistic
  integrand <- Vectorize(function(u) {
    sin(sum(atan(weights * u)) / 2) / u / prod(1 + (weights * u)^2)^0.25
  })
  p <- 0.5 - integrate(integrand, 0, Inf, rel.tol = 1e-13)$value / pi
  stopifnot(abs(p / dw$p.value - 1) < 1e-4)
  p
}

# dwtest takes no weights, offsets or aliased columns, and bptest treats weights and a missing
# intercept otherwise than sumsq. So both are given the equivalent plain regression.
residual_tests <- function(m, data, w, order) {
  X <- model.matrix(m)[, !is.na(coef(m)), drop = FALSE]
  e <- sqrt(w) * resid(m)
  whitened <- sqrt(w) * X
  times <- if (length(order)) data[[order]] else seq_along(e)
  dw <- dwtest(e ~ 0 + whitened, order.by = times, iterations = 200)
  bp <- bptest(e ~ 0 + whitened, ~ X, data = data.frame(e))
  centred <- e - mean(e)
  moment <- function(k) mean(centred^k) / mean(centred^2)^(k / 2)
  jb <- length(e) / 6 * (moment(3)^2 + (moment(4) - 3)^2 / 4)
  list(durbin_watson = dw$statistic,
       durbin_watson_p = durbin_watson_p(dw, whitened[base::order(times), , drop = FALSE]),
       breusch_pagan = if (bp$parameter > 0) {
         list(studentized = list(statistic = bp$statistic, p = bp$p.value))
       },
       jarque_bera = list(statistic = jb, p = pchisq(jb, 2, lower.tail = FALSE)))
}

# A wholly aliased term, which R leaves out or leaves blank, has 0 df and a sum of squares of 0.
anova_columns <- function(table, m) {
  table <- as.data.frame(table)[match(c(labels(terms(m)), "Residuals"), rownames(table)), ]
  table[is.na(table$Df) | table$Df == 0, c("Df", "Sum Sq")] <- 0
  list(df = table$Df, sum_sq = table$`Sum Sq`, f = table$`F value`, p = table$`Pr(>F)`)
}

# `hypothesis` is in sumsq's spelling. `vif_of` is a model of the same span with an intercept.
record <- function(id, formula, weights = NULL, cov = "classical", cluster = NULL, lag = NULL,
                   order = NULL, hypothesis = NULL, head = n, vif_of = formula) {
  model <- as.formula(gsub("\\bC\\(", "factor(", formula))
  data <- d[seq_len(head), ]
  data <- data[complete.cases(data[all.vars(model)]), ]
  w <- if (length(weights)) data[[weights]] else rep(1, nrow(data))
  fitted_to <- function(model) do.call(lm, list(model, data, weights = if (length(weights)) w))
  m <- fitted_to(model)
  b <- coef(m)
  kept <- !is.na(b)
  V <- covariance(m, data, cov, cluster, lag, order)
  classical <- cov == "classical" && !length(cluster)
  n_clusters <- vapply(data[cluster], function(ids) length(unique(ids)), 0)
  df <- if (length(cluster)) min(n_clusters) - 1 else df.residual(m)
  se <- replace(b, kept, sqrt(diag(V)))
  wald <- function(restrictions) {
    test <- linearHypothesis(m, restrictions, vcov. = V, singular.ok = TRUE)
    list(f = test$F[2], p = pf(test$F[2], test$Df[2], df, lower.tail = FALSE))
  }
  slopes <- setdiff(rownames(V), "(Intercept)")
  overall <- if (length(slopes)) wald(diag(nrow(V))[rownames(V) %in% slopes, , drop = FALSE])
  # R² is that of the response less any offset.
  plain <- m
  if (length(m$offset)) plain$fitted.values <- m$fitted.values - m$offset
  plain$offset <- NULL

  r <- list(
    names = I(names(b)), aliased = I(names(b)[!kept]), nobs = nobs(m), rank = m$rank,
    df = df.residual(m), coef = I(b), se = I(se), t = I(b / se),
    p = I(2 * pt(-abs(b / se), df)), vcov = V,
    ci_low = I(b - qt(0.975, df) * se), ci_high = I(b + qt(0.975, df) * se),
    sigma = sigma(m), rss = deviance(m), r2 = summary(plain)$r.squared,
    adj_r2 = summary(plain)$adj.r.squared, wald_f = c(overall$f, NA)[1],
    wald_f_p = c(overall$p, NA)[1], loglik = c(logLik(m)), aic = AIC(m), bic = BIC(m),
    predict = predictions(m, V, df, w),
    influence = list(rows = ROWS - 1, residuals = resid(m)[ROWS], hat = hatvalues(m)[ROWS],
                     cooks = cooks.distance(m)[ROWS], rstudent = rstudent(m)[ROWS]))
  r <- c(r, residual_tests(m, data, w, order))
  if (length(cluster)) r$cluster_df <- list(n_clusters = I(n_clusters), df = df)
  if (classical) r$anova1 <- anova_columns(anova(m), m)
  if (length(slopes) && (classical || all(kept))) {
    r$anova2 <- anova_columns(suppressMessages(Anova(m, singular.ok = TRUE)), m)
    if (!classical) {
      r$anova2$f <- suppressMessages(Anova(m, vcov. = V))$F
      r$anova2$p <- pf(r$anova2$f, r$anova2$df, df, lower.tail = FALSE)
    }
  }
  centred <- if (vif_of == formula) m else fitted_to(as.formula(vif_of))
  if (all(kept) && attr(terms(centred), "intercept") && length(labels(terms(centred))) > 1) {
    r$vif <- list(vif = as.matrix(suppressMessages(vif(centred)))[, 1])
  }
  if (length(hypothesis)) {
    r$hypothesis <- c(list(text = I(hypothesis)), wald(gsub("[][]", "", hypothesis)))
  }
  case <- list(id = id, formula = formula, head = head, weights = weights, cluster = cluster,
               cov = if (!length(cluster)) cov, lag = lag, order = order,
               expected = Filter(Negate(is.null), r))
  json <- toJSON(case, digits = I(15), auto_unbox = TRUE, null = "null", na = "null")
  writeLines(json, file.path("answers", paste0(id, ".json")))
}

record("simple", "y ~ x", hypothesis = "x = 0.5")
record("mean_only", "y ~ 1")
record("ten_rows", "y ~ x + z", head = 10)
record("multiple", "y ~ x + z + o", hypothesis = c("x + z = 0", "2*o = 1"))
record("functions", "log(y) ~ sqrt(x) + z + I(z^2)")
record("missing_cells", "y ~ x + gappy")
record("ordered", "y ~ x + z", order = "time")
record("weights", "y ~ x + z + g", weights = "w", hypothesis = "g[b] = g[c]")
record("weights_few_rows", "y ~ x + z", weights = "w", order = "time", head = 14)
record("offset", "y ~ x + z + offset(o)")
record("offset_weights", "y ~ x + g + offset(o)", weights = "w")
record("no_intercept", "y ~ 0 + x + z", hypothesis = "x = z")
record("no_intercept_weights", "y ~ 0 + x + z", weights = "w", head = 20)
record("cell_means", "y ~ 0 + g + x + h", vif_of = "y ~ g + x + h")
record("cell_means_weights", "y ~ 0 + g + x", weights = "w", vif_of = "y ~ g + x")
record("two_categories", "y ~ g * h")
record("slopes_by_level", "y ~ x * g + z", hypothesis = c("x:g[b] = 0", "x:g[c] = 0"))
record("nested_slopes", "y ~ g + g:x")
record("numbers_as_levels", "y ~ x + C(year)")
record("aliased_sum", "y ~ x + z + total + o", hypothesis = "o = 0", head = 25)
record("aliased_empty_cell", "y ~ g * nested + x")
record("aliased_within_levels", "y ~ sector + x + C(year) + C(firm)", head = 30)
for (type in c("HC0", "HC1", "HC2", "HC3")) {
  record(tolower(type), "y ~ x + g", cov = type, hypothesis = "g[b] = g[c]")
  record(paste0(tolower(type), "_weights"), "y ~ x * h", weights = "w", cov = type)
}
record("hc3_aliased", "y ~ x + z + total", cov = "HC3")
record("hc1_no_intercept", "y ~ 0 + x + z", cov = "HC1")
record("hac", "y ~ x + z", cov = "HAC", lag = 4, hypothesis = "x + z = 0")
record("hac_ordered_weights", "y ~ x + h", weights = "w", cov = "HAC", lag = 2, order = "time")
record("cluster", "y ~ x + z + g", cluster = "firm", hypothesis = c("g[b] = 0", "x = 1"))
record("cluster_weights_offset", "y ~ x + z + offset(o)", weights = "w", cluster = "firm")
record("cluster_aliased", "y ~ x + z + total", cluster = "firm")
record("two_way", "y ~ x + z", cluster = c("firm", "year"), hypothesis = "x + z = 0")
record("two_way_weights", "y ~ z", weights = "w", cluster = c("firm", "year"))
record("boolean", "y ~ x * b")
record("boolean_slopes", "y ~ b + b:x")
record("boolean_cell_means", "y ~ 0 + b + x", vif_of = "y ~ b + x")
