# Records R's terms and design columns for random formulas.
# Run from this folder: Rscript record_r.R 300 > r_formulas.tsv
set.seed(1)
pick <- function(choices, ...) sample(choices, 1, ...)
grow <- function(depth) {
  if (depth == 0) return(pick(c("f", "g", "h", "x", "z", "log(w)")))
  left <- grow(depth - 1)
  right <- grow(pick(0:(depth - 1)))
  switch(pick(7, prob = c(3, 3, 2, 1, 1, 1, 1)),
    paste(left, "+", right),
    paste0(left, ":", right),
    paste(left, "*", right),
    paste0("(", left, " + ", right, "):", grow(0)),
    paste0("(", left, " + ", paste(sample(c("f", "g", "x"), 2), collapse = " + "), ")^", pick(2:3)),
    paste0("(", left, " + ", right, " + w - ", grow(0), ")"),
    paste0("(", left, " + ", right, ")"))
}
levels <- factor(c("a", "b"))
data <- data.frame(f = levels, y = 1:2, x = 1:2, g = levels, h = levels, z = 1:2, w = 1:2)
for (case in seq_len(as.integer(commandArgs(TRUE)))) {
  text <- paste0("y ~ ", pick(c("", "", "0 + ", "-1 + ", ". + ", "0 + .:")), grow(pick(1:3)),
                 pick(c("", "", "", " - 1", " + 1", " + w - f", " + w - g:x", " - 0")))
  model <- terms(as.formula(text), data = data)
  cat(text, paste(colnames(model.matrix(model, data)), collapse = " "), sep = "\t")
  cat("\n")
}
