# Adds R's answers to cases.json: lm's, or for lags fixest's. Run it in this folder.
library(splines)
data <- read.csv("data.csv", check.names = FALSE)
part <- function(pattern) as.numeric(format(as.Date(data$d), pattern))
cases <- jsonlite::read_json("cases.json")
lines <- sapply(cases, function(case) {
  formula <- as.formula(case$r)
  fit <- if (case$panel) {
    fixest::feols(formula, data[names(data) != "d"], panel.id = ~ id + t, notes = FALSE)
  } else {
    lm(formula, data)
  }
  case$nobs <- nobs(fit)
  case$coef <- I(unname(coef(fit)))
  jsonlite::toJSON(case, auto_unbox = TRUE, digits = I(15), na = "null")
})
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), "cases.json")
