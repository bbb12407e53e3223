# Simulate the data sets lavaan_*.csv, and fit them with lavaan under its defaults.
# Run it here, as: Rscript lavaan.R
library(jsonlite)
library(lavaan)

set.seed(20270103)

draw <- function(n, loadings, correlations, errors = diag(1 - diag(common))) {
  common <- loadings %*% correlations %*% t(loadings)
  scores <- matrix(rnorm(n * nrow(loadings)), n) %*% chol(common + errors)
  setNames(as.data.frame(scores), paste0("y", seq_len(nrow(loadings))))
}
cut_items <- function(scores, cuts) {
  scores[] <- Map(function(score, between) findInterval(score, between) + 1, scores, cuts)
  scores
}
equicorrelated <- function(size, r) (1 - r) * diag(size) + r

# Two factors, with a cross-loading and a correlated error that some of the models leave out.
loadings <- cbind(c(.7, .7, .6, .75, .25, 0, 0, 0), c(0, 0, 0, 0, .55, .7, -.6, .65))
errors <- diag(1 - diag(loadings %*% equicorrelated(2, .4) %*% t(loadings)))
errors[2, 6] <- errors[6, 2] <- .15
two <- function(n) draw(n, loadings, equicorrelated(2, .4), errors)
mixed <- list(0.2, c(-.6, .7), c(-1, 0, 1), c(-1.3, -.4, .4, 1.2), c(-.3, .9), -.4,
              c(-1, .1, .8), c(-1.5, -.5, .5, 1.5))
data <- list(ordinal = cut_items(two(500), mixed))
data$missing <- data$ordinal
data$missing[matrix(runif(500 * 8) < .08, 500)] <- NA
data$sparse <- cut_items(two(250), rep(list(c(.3, .9, 1.4, 1.9)), 8))
data$binary <- cut_items(two(200), list(1.5, -1.3, 0, .3, -.5, .8, .1, -.2))
# Heavy tails, and variances far apart.
data$continuous <- round(sweep(two(300) / sqrt(rchisq(300, 8) / 8), 2,
                               c(1, 1.2, 8, .3, 1, 5, 2, 1), "*"), 2)
# Three traits, each measured by three methods.
traits <- cbind(diag(3)[rep(1:3, 3), ] * c(.75, .6, .5, .55, .7, .6, .6, .5, .75),
                diag(3)[rep(1:3, each = 3), ] * c(.3, .5, .6, .6, .3, .5, .45, .65, .3))
between <- diag(6)
between[1:3, 1:3] <- c(1, .5, .1, .5, 1, .3, .1, .3, 1)
between[4:6, 4:6] <- c(1, .1, .3, .1, 1, .2, .3, .2, 1)
data$mtmm <- round(draw(1200, traits, between), 1)
data$mtmm_ordinal <- cut_items(data$mtmm, rep(list(c(-1.05, -.35, .35, 1.05)), 9))
# One table is so empty that its likelihood has no maximum: nobody is above 1 on both items.
data$staircase <- cut_items(two(200), rep(list(c(.9, 1.5)), 8))
data$staircase$y6[data$staircase$y1 > 1] <- 1
for (name in names(data)) {
  write.csv(data[[name]], paste0("lavaan_", name, ".csv"), row.names = FALSE, na = "", quote = FALSE)
}

plain <- "F1 =~ y1 + y2 + y3 + y4; F2 =~ y6 + y5 + y7 + y8"
three <- "T1 =~ y1 + y4 + y7; T2 =~ y2 + y5 + y8; T3 =~ y3 + y6 + y9"
models <- list(
  plain = plain,
  errors = paste(plain, "; F1 =~ y5; y2 ~~ y6"),
  equal = "F1 =~ a*y1 + a*y2 + y3 + y4; F2 =~ y6 + y5 + y7 + 0.7*y8; y2 ~~ 0.1*y6",
  equal_errors = paste(plain, "; y1 ~~ e*y1; y8 ~~ e*y8"),
  apart = paste(plain, "; F1 ~~ 0*F2"),
  saturated = "F =~ y2 + y3 + y4",
  methods = paste(three, "; M1 =~ y1 + y2 + y3; M2 =~ y4 + y5 + y6; M3 =~ y7 + y8 + y9",
                  "; T1 + T2 + T3 ~~ 0*M1 + 0*M2 + 0*M3"),
  uniquenesses = paste(three, "; y1 ~~ y2 + y3; y2 ~~ y3; y4 ~~ y5 + y6; y5 ~~ y6",
                       "; y7 ~~ y8 + y9; y8 ~~ y9")
)

# The estimator is lavaan's. `option` is "marker", "wishart", "matrix" or "-".
cases <- read.table(header = TRUE, text = "
  data         model        estimator option
  ordinal      errors       WLSMV     -
  ordinal      errors       ULSMV     -
  ordinal      errors       WLS       -
  ordinal      equal        WLSMV     -
  ordinal      equal        WLS       -
  ordinal      plain        WLSMV     marker
  ordinal      saturated    WLSMV     -
  missing      plain        WLSMV     -
  missing      errors       ULSMV     marker
  missing      plain        WLS       -
  missing      plain        MLM       -
  sparse       plain        WLSMV     -
  sparse       plain        ULSMV     -
  staircase    plain        WLSMV     -
  binary       plain        WLSMV     -
  binary       plain        ULSMV     -
  continuous   errors       ML        -
  continuous   errors       MLM       marker
  continuous   equal        MLM       -
  continuous   equal_errors ML        marker
  continuous   apart        ML        wishart
  continuous   plain        MLM       wishart
  continuous   plain        ML        matrix
  continuous   saturated    MLM       -
  mtmm         methods      ML        -
  mtmm         uniquenesses MLM       -
  mtmm_ordinal methods      WLSMV     -
  mtmm_ordinal uniquenesses WLSMV     marker
")

fit_case <- function(case, model = case$model) {
  ordinal <- !case$estimator %in% c("ML", "MLM")
  rows <- data[[case$data]]
  arguments <- list(models[[model]], estimator = case$estimator, std.lv = case$option != "marker")
  arguments <- c(arguments,
    if (case$option == "matrix") list(sample.cov = cov(rows), sample.nobs = nrow(rows))
    else list(data = rows, ordered = ordinal, missing = if (ordinal) "pairwise" else "listwise"),
    if (case$option == "wishart") list(likelihood = "wishart"))
  fit <- do.call("cfa", arguments)
  stopifnot(lavInspect(fit, "converged"), lavInspect(fit, "post.check"))
  fit
}

describe <- function(case) {
  fit <- fit_case(case)
  raw <- parameterEstimates(fit)
  standardized <- standardizedSolution(fit)
  derived <- lavInspect(fit, "categorical") & raw$lhs == raw$rhs & startsWith(raw$lhs, "y")
  rows <- raw$op %in% c("=~", "~~", "|") & !derived
  indices <- if (case$model != "saturated") head(modindices(fit, sort. = TRUE), 8)
  residuals <- lavResiduals(fit, type = "cor.bollen", se = FALSE, zstat = FALSE, summary = FALSE)$cov
  residuals <- residuals[sort(rownames(residuals)), sort(rownames(residuals))]
  c(as.list(case), list(
    names = paste(raw$lhs, raw$op, raw$rhs)[rows], est = raw$est[rows], se = raw$se[rows],
    std = standardized$est.std[rows], std_se = standardized$se[rows],
    measures = as.list(unclass(fitMeasures(fit))), residuals = residuals[upper.tri(residuals)],
    indices = list(names = paste(indices$lhs, indices$op, indices$rhs), mi = indices$mi,
                   epc = indices$epc, std_epc = indices$sepc.all)
  ))
}

tests <- read.table(header = TRUE, text = "
  data       model  narrow estimator option
  ordinal    errors plain  WLSMV     -
  ordinal    errors equal  WLSMV     -
  missing    errors apart  ULSMV     marker
  ordinal    errors plain  WLS       -
  continuous errors equal  ML        -
  continuous errors equal  MLM       -
")
difference <- function(case) {
  wide <- fit_case(case)
  narrow <- fit_case(case, case$narrow)
  row <- lavTestLRT(wide, narrow)[2, ]
  other <- if (case$estimator == "MLM")
    lavTestLRT(wide, narrow, method = "satorra.2000", scaled.shifted = FALSE)[2, "Chisq diff"]
  c(as.list(case), list(satorra_2000 = if (is.null(other)) NA else other, chisq = row[["Chisq diff"]], df = row[["Df diff"]],
                        pvalue = row[["Pr(>Chisq)"]]))
}

by_row <- function(table, f) lapply(seq_len(nrow(table)), function(k) f(table[k, ]))
results <- list(version = format(packageVersion("lavaan")), models = models,
                fits = by_row(cases, describe), differences = by_row(tests, difference))
write_json(results, "lavaan.json", auto_unbox = TRUE, digits = I(7), na = "null")
