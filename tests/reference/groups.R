# Simulate groups.csv, and fit it with lavaan, mirt and survey. Run it here, as: Rscript groups.R
library(jsonlite)
library(lavaan)
library(mirt)

set.seed(20270104)

# Three groups, which meet in 90 schools in 6 strata. y2 is biased in group c.
n <- 1350
school <- rep(1:90, each = 15)
g <- sample(c("b", "a", "c"), n, TRUE, c(.4, .35, .25))
g[1:3] <- c("b", "a", "c")
age <- round(rnorm(n, 15, 2), 1)
track <- sample(c("general", "applied", "vocational"), n, TRUE)
shared <- .5 * rnorm(90)[school] + .1 * (age - 15) + .3 * (track == "general")
first <- (shared + .8 * rnorm(n)) * c(b = 1, a = 1.2, c = .9)[g] + c(b = 0, a = .4, c = -.3)[g]
second <- .5 * first + .85 * rnorm(n) + c(b = 0, a = -.2, c = .2)[g]
latent <- cbind(outer(first, c(1, 1.2, .8, .9)), outer(second, c(1.1, .9, 1.3))) + rnorm(7 * n)
latent[, 2] <- latent[, 2] + .5 * (g == "c")
cuts <- list(c(-1, 0, 1), c(-1.2, .1, 1.3), c(-.5, .7), .2, c(-1, 0, 1.2), c(-.8, .6), c(-1.5, -.3, .9))
y <- sapply(1:7, function(j) findInterval(latent[, j], cuts[[j]]) + 1)
x <- round(latent * rep(c(1, 2, 1, .5, 1, 1, 3), each = n) + 2, 2)
m <- replace(y, runif(7 * n) < .07, NA)
data <- data.frame(y, x, m, g, age, track, school, stratum = (school - 1) %/% 15 + 1,
                   w = round(exp(.3 * first + .3 * rnorm(n)), 3))
names(data)[1:21] <- paste0(rep(c("y", "x", "m"), each = 7), 1:7)
write.csv(data, "groups.csv", row.names = FALSE, na = "", quote = FALSE)

plain <- "F =~ y1 + y2 + y3 + y4; G =~ y5 + y6 + y7"
scalar <- c("thresholds", "loadings", "intercepts")
ordinal <- function(estimator = "WLSMV", model = plain, ...) {
  list(model = model, estimator = estimator, ordered = TRUE, ...)
}
continuous <- function(estimator = "ML", model = plain, ...) {
  list(model = gsub("y", "x", model), estimator = estimator, ...)
}
by_g <- function(case, equal = "", std.lv = TRUE) c(case, group = "g", std.lv = std.lv, list(group.equal = equal))
weighted <- function(case) c(case, sampling.weights = "w", sampling.weights.normalization = "total")
cases <- list(
  configural = by_g(ordinal()),
  thresholds = by_g(ordinal(), "thresholds"),
  metric = by_g(ordinal(), scalar[1:2]),
  scalar = by_g(ordinal(), scalar),
  loadings = by_g(ordinal(), "loadings"),
  marker = by_g(ordinal(), scalar, FALSE),
  partial = by_g(ordinal(group.partial = c("y2|t1", "y2|t2", "y2|t3", "F=~y1", "y5~1")), scalar, FALSE),
  theta = by_g(ordinal(parameterization = "theta"), scalar),
  strict = by_g(ordinal(parameterization = "theta"), c(scalar, "residuals")),
  theta_alone = ordinal(parameterization = "theta", std.lv = TRUE),
  uls = by_g(ordinal("ULSMV"), c(scalar, "means", "lv.variances", "lv.covariances")),
  wls = by_g(ordinal("WLS"), scalar),
  missing = by_g(ordinal(model = gsub("y", "m", plain), missing = "pairwise"), scalar),
  written = by_g(ordinal(model = "F =~ y1 + c(a, a, b)*y2 + y3 + y4; G =~ y5 + c(NA, 1, 1)*y6 + y7
    y1 | c(s, s, s)*t1 + c(t, t, t)*t3; y1 ~*~ c(1, NA, NA)*y1; F ~ c(0, NA, NA)*1
    y2 ~~ c(e, e, f)*y3; d := a - b"), std.lv = FALSE),
  ml_configural = by_g(continuous()),
  ml_metric = by_g(continuous(), "loadings"),
  ml_scalar = by_g(continuous(), scalar[2:3]),
  ml_strict = by_g(continuous(group.partial = "x2~1", group.label = c("c", "a")), c(scalar[2:3], "residuals"), FALSE),
  ml_wishart = by_g(continuous(likelihood = "wishart"), scalar[2:3]),
  ml_means = continuous(model = paste(plain, "; y1 ~ 0*1; F ~ 1; y5 ~ a*1; y6 ~ a*1"), std.lv = TRUE),
  mlm_metric = by_g(continuous("MLM"), "loadings"),
  mlm_scalar = by_g(continuous("MLM"), scalar[2:3]),
  weights = weighted(ordinal("ULSMV", std.lv = TRUE)),
  group_weights = weighted(by_g(ordinal("ULSMV"), scalar)),
  cluster = ordinal(std.lv = TRUE, cluster = "school"),
  mlm_weights = weighted(continuous("MLM", std.lv = TRUE)),
  mlm_cluster = continuous("MLM", paste(plain, "; y1 ~ 1"), std.lv = TRUE, cluster = "school")
)
fits <- lapply(cases, function(case) suppressWarnings(do.call(cfa, c(case, list(data = data)))))
by_lavaan <- Map(function(case, fit) {
  table <- parameterEstimates(fit, remove.nonfree = FALSE)
  std <- standardizedSolution(fit)
  table <- cbind(table[intersect(c("lhs", "op", "rhs", "group", "est", "se"), names(table))],
                 std = std$est.std, std_se = std$se)
  indices <- head(suppressWarnings(modindices(fit, sort. = TRUE)), 3)
  list(options = case, measures = as.list(unclass(fitMeasures(fit))), parameters = table,
       indices = indices[intersect(c("lhs", "op", "rhs", "group", "mi", "epc"), names(indices))])
}, cases, fits)
pairs <- list(c("configural", "thresholds"), c("thresholds", "metric"), c("metric", "scalar"),
              c("theta", "strict"), c("ml_metric", "ml_scalar"), c("mlm_metric", "mlm_scalar"))
differences <- lapply(pairs, function(pair) {
  test <- suppressWarnings(lavTestLRT(fits[[pair[1]]], fits[[pair[2]]]))
  list(fits = pair, chisq = test[2, "Chisq diff"], df = test[2, "Df diff"])
})
# The score test of x2's intercepts, in all groups at once.
table <- parTable(fits$ml_scalar)
ties <- table[table$op == "==", ]
release <- which(ties$lhs == table$plabel[table$lhs == "x2" & table$op == "~1"][1])
score <- lavTestScore(fits$ml_scalar, release = release)$test$X2

# DWLS's weight matrix counts weights as repeated rows here, as it always does in aqcfa.
repeated <- coef(cfa(plain, data, ordered = TRUE, std.lv = TRUE, sampling.weights = "w",
                     sampling.weights.type = "frequency"))

# mirt, under logit. Its groups are in alphabetical order, and its intercepts are minus thresholds.
items <- data[paste0("m", 1:4)]
settings <- list(itemtype = "graded", quadpts = 101, TOL = 1e-8, verbose = FALSE,
                 technical = list(NCYCLES = 20000, theta_lim = c(-9, 9)))
described <- function(fit, errors = TRUE) {
  values <- mod2values(fit)
  free <- values[values$est, ]
  list(loglik = extract.mirt(fit, "logLik"), count = extract.mirt(fit, "nest"),
       parameters = free[c("group", "item", "name", "value")],
       errors = if (errors) as.list(sqrt(diag(vcov(fit)))))
}
grouped <- function(invariance, ...) {
  do.call(multipleGroup, c(list(items, 1, group = data$g, invariance = invariance, ...), settings))
}
equal <- c("slopes", "intercepts", "free_means", "free_var")
data$centred <- data$age - 15
by_mirt <- list(
  configural = described(grouped("", SE = TRUE)),
  metric = described(grouped(c("slopes", "free_var"), SE = TRUE)),
  scalar = described(grouped(equal, SE = TRUE)),
  weights = described(grouped(equal, survey.weights = data$w / mean(data$w)), FALSE),
  regression = described(do.call(mirt, c(
    list(items, 1, covdata = data[c("centred", "track")], formula = ~ centred + track), settings)), FALSE)
)

# survey's variance of two totals, with a stratum of one school.
options(survey.lonely.psu = "adjust")
data$lonely <- replace(data$stratum, data$school == 1, 7)
data$w <- data$w / mean(data$w)
data[c("x1", "x2")] <- lapply(data[c("x1", "x2")], function(x) x - weighted.mean(x, data$w))
variance <- function(ids, strata) {
  c(vcov(survey::svytotal(~ x1 + x2, survey::svydesign(ids, strata = strata, weights = ~w, data = data))))
}
by_survey <- list(both = variance(~school, ~lonely), cluster = variance(~school, NULL),
                  strata = variance(~1, ~stratum))

write_json(list(lavaan = by_lavaan, differences = differences, score = score,
                repeated = as.list(repeated), mirt = by_mirt, survey = by_survey),
           "groups.json", auto_unbox = TRUE, digits = I(9), na = "null")
