# Makes trial.csv and R's answers for it. Run it in this folder.
suppressMessages({library(car); library(emmeans); library(lmtest); library(sandwich); library(jsonlite); library(splines)})
set.seed(1)
n <- 90
d <- data.frame(g = sample(c("a", "b", "c", "d"), n, TRUE, c(4, 3, 2, 2)), h = sample(c("u", "v", "w"), n, TRUE),
                b = runif(n) < 0.4, x = round(runif(n, 1, 9), 2), z = round(rnorm(n), 2), w = sample(1:4, n, TRUE))
d$y <- round(with(d, (g == "b") + (h == "v") * x / 4 + b * (g == "c") + log(x) + z + rnorm(n)), 3)
write.csv(d, "trial.csv", row.names = FALSE, quote = FALSE)

figures <- function(s) {
  s <- as.data.frame(s)
  list(coef = if (is.null(s$emmean)) s$estimate else s$emmean, se = s$SE, p = s$p.value, low = s$lower.CL)
}
told <- function(e, ...) figures(summary(e, infer = TRUE, ...))
m <- lm(y ~ g * h + g * b + x + I(x^2) + z:h, d, weights = w)
e <- emmeans(m, ~g)
means <- list(
  equal = told(e), proportional = told(emmeans(m, ~g, weights = "proportional")),
  by = told(emmeans(m, ~ g | h)), at = told(emmeans(m, ~ g | x, at = list(x = c(2, 5), h = c("u", "w")))),
  hc3 = told(emmeans(m, ~h, vcov. = vcovHC(m, "HC3"))),
  tukey = told(pairs(e)), holm = told(pairs(e, adjust = "holm")),
  holm_by = told(pairs(emmeans(m, ~ g | h), adjust = "holm")),
  spline = told(emmeans(lm(y ~ g * ns(x, df = 3) + offset(z), d), ~g)))

options(contrasts = c("contr.sum", "contr.poly"))
type3 <- function(formula, ...) {
  a <- Anova(lm(as.formula(formula), d), type = 3, ...)
  a[!rownames(a) %in% c("(Intercept)", "Residuals"), if (length(list(...))) "F" else "F value"]
}
formulas <- c("y ~ g * h", "y ~ g * x + h * z", "y ~ h * b * x", "y ~ g + g:h", "y ~ 0 + g * h", "y ~ h * ns(x, df = 2)")
anova3 <- list(classical = sapply(formulas, type3, simplify = FALSE), hc3 = type3("y ~ g * h", white.adjust = "hc3"))

small <- lm(y ~ x, d); large <- lm(y ~ x + g + z, d)
nested <- list(f = anova(small, lm(y ~ x + g, d), large)$F[-1],
               wald = waldtest(small, large, vcov = function(m) vcovHC(m, "HC1"))$F[2])
tukey <- expand.grid(t = c(0.5, 2, 3.5), means = c(3, 12), df = c(5, 40))
tukey$p <- with(tukey, ptukey(t * sqrt(2), means, df, lower.tail = FALSE))
write_json(list(means = means, anova3 = anova3, nested = nested, tukey = tukey), "answers.json", digits = I(17), auto_unbox = TRUE)
