# Draw model texts as lavaan's users write them, and fit each under both of lavaan's scalings.
# Run it here, as: Rscript texts.R
library(jsonlite)
library(lavaan)

set.seed(20270104)

# Four factors of three items each, below one general factor.
loadings <- diag(4)[rep(1:4, each = 3), ] * runif(12, .6, .8)
general <- c(.75, .6, .7, .65)
implied <- loadings %*% (general %o% general + diag(1 - general^2)) %*% t(loadings)
diag(implied) <- 1
scores <- round(matrix(rnorm(600 * 12), 600) %*% chol(implied), 1)
scores <- setNames(as.data.frame(scores), paste0("y", 1:12))
write.csv(scores, "texts.csv", row.names = FALSE, quote = FALSE)
answers <- as.data.frame(lapply(scores, findInterval, c(-.55, .65)))

pick <- function(options, ...) options[[sample(length(options), 1, ...)]]
chance <- function(p) runif(1) < p

# Each habit gives the modifiers of a factor's three loadings, and a line about its variance.
habits <- list(
  c("1*", "", "", ""), c("1*", "", "", "@ ~~ @"), c("1*", "", "", "@ ~~ NA*@"),
  c("NA*", "", "", "@ ~~ 1*@"), c("NA*", "1*", "", ""), c("NA*", "", "1*", "@ ~~ @"),
  c("", "1*", "", ""), c("", "", "", "@ ~~ 1*@"), c("", "", "", "@ ~~ @"),
  c("", "", "", "@ ~~ v*@"), c("1*", "", "", "@ ~~ v*@"), c("", "", "", "@ ~~ v@*@"),
  c("1*", "1*", "1*", ""), c("a@*", "a@*", "a@*", ""), c("", "a@*", "a@*", ""),
  c("l1*", "l2*", "l3*", ""), c("", "l2*", "l3*", ""), c("NA*", "l2*", "l3*", "@ ~~ 1*@"),
  c("0.8*", "", "", ""), c("", "0.9*", "", ""), c("NA*", "", "", "@ ~~ 0.5*@"),
  c("start(0.7)*", "", "start(0.5)*", ""), c("", "0.6?", "", ""), c("NA*", "", "", ""),
  c("", "label('b@')*", "label('c@')*", "b@ == c@"), c("", "b@*", "", "b@ == 0.9"),
  c("", "", "equal('@=~#')*", ""), c("a@*", "b@*", "", "a@ == b@"),
  c("", "b@*", "c@*", "ratio@ := b@ / c@; d@ := sqrt(ratio@^2) - 1"),
  c("1*", "b@*", "c@*", "sum@ := 1 + b@ + c@")
)

draw_text <- function(estimator) {
  size <- pick(1:4, prob = c(1, 3, 4, 2))
  factors <- paste0("F", seq_len(size))
  shared <- if (chance(.5)) pick(habits)
  lines <- unlist(lapply(seq_len(size), function(f) {
    habit <- if (!is.null(shared)) shared else if (chance(.35)) pick(habits) else rep("", 4)
    items <- paste0("y", 3 * f - 2:0)
    line <- paste("@ =~", paste0(habit[1:3], items, collapse = " + "))
    gsub("#", items[2], gsub("@", factors[f], c(line, if (nzchar(habit[4])) habit[4])))
  }))
  higher <- size > 2 && chance(.45)
  orthogonal <- size > 1 && chance(.1)
  if (higher) {
    first <- pick(c("", "", "", "1*", "NA*", "g*"))
    rest <- paste0(if (first == "g*") "g*", factors[-1], collapse = " + ")
    lines <- c(lines, paste0("G =~ ", first, "F1 + ", rest), if (first == "NA*") "G ~~ 1*G",
               if (chance(.2)) pick(c("F2 ~~ 0*F2", "F1 ~~ 0*F3", "G =~ y2")))
  } else if (size > 1 && chance(.5)) {
    lines <- c(lines, pick(c(
      "F1 ~~ 0*F2", "F1 ~~ 0.3*F2", "F2 ~~ F1", "F1 ~~ r*F2; twice := 2*r", "F1 =~ y5", "F2 =~ y1",
      "F1 =~ 0*y4", "F1 =~ 0.2*y6", if (size > 2) c("F1 ~~ r*F2 + r*F3", "G =~ F1 + F2"),
      if (size < 4) c("S =~ y12", "S =~ 1*y12; S ~~ 1*S", "S =~ l2*y12", "S =~ s*y11 + s*y12"),
      if (size < 4 && estimator == "ML") c("S =~ y12; y12 ~~ 0.3*y12", "S =~ y12; y12 ~~ 0*y12")
    )))
  }
  if (size > 1 && chance(.25)) {
    lines <- c(lines, pick(c("y2 ~~ y5", "y1 ~~ e*y4; y2 ~~ e*y5", "y3 ~~ 0.1*y6",
                             if (estimator == "ML") c("y1 ~~ u*y1; y2 ~~ u*y2", "y3 ~~ 0.5*y3"))))
  }
  if (estimator != "ML" && chance(if (estimator == "WLSMV") .3 else .8)) {
    lines <- c(lines, pick(c(
      "y1 | k*t1; y2 | k*t1", "y1 + y2 + y3 | k1*t1 + k2*t2", "y2 | -0.5*t1 + t2", "y3 | t1 + t2",
      "y1 | k1*t1 + k2*t2; width := k2 - k1", "y1 | k1*t2; y3 | k2*t2; k1 == k2"
    )))
  }
  list(text = paste(lines, collapse = "\n"), estimator = estimator, orthogonal = orthogonal)
}

# The result is NULL where lavaan stops, does not converge, or finds the model not identified.
fit_text <- function(case, std.lv) {
  ordinal <- case$estimator != "ML"
  flat <- FALSE
  fit <- try(silent = TRUE, withCallingHandlers(
    cfa(case$text, if (ordinal) answers else scores, estimator = case$estimator, ordered = ordinal,
        std.lv = std.lv, orthogonal = case$orthogonal),
    warning = function(w) {
      flat <<- flat || grepl("identified", conditionMessage(w))
      invokeRestart("muffleWarning")
    }
  ))
  if (inherits(fit, "try-error") || flat || !lavInspect(fit, "converged")) return(NULL)
  tests <- lavInspect(fit, "test")
  defined <- subset(parameterEstimates(fit), op == ":=")
  standardized <- subset(standardizedSolution(fit), op == ":=")
  c(list(df = tests[[1]]$df, chisq = tests[[1]]$stat, corrected = tests[[length(tests)]]$stat,
         proper = suppressWarnings(lavInspect(fit, "post.check"))),
    if (nrow(defined)) list(defined = cbind(defined$est, defined$se, standardized$est.std,
                                            standardized$se)))
}

estimators <- rep(c("ML", "WLSMV", "ULSMV", "WLS"), c(150, 90, 15, 15))
cases <- unique(lapply(estimators, draw_text))
writeLines(con = "texts.jsonl", vapply(cases, function(case) {
  case <- c(case, list(marker = fit_text(case, FALSE), variance = fit_text(case, TRUE)))
  toJSON(case, auto_unbox = TRUE, digits = I(7), na = "null", null = "null")
}, ""))
