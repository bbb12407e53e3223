# Simulate the data sets in this folder, and fit them with mirt and ordinal.
# Run it here, as: Rscript make.R
library(jsonlite)
library(mirt)
library(ordinal)

set.seed(20270102)

cut_items <- function(latent, cuts) {
  answers <- sapply(seq_along(cuts), function(j) findInterval(latent[, j], cuts[[j]]) + 1)
  setNames(as.data.frame(answers), paste0("y", seq_along(cuts)))
}

# Two factors, a cross-loading, two to five categories, and a tenth of the answers missing.
n <- 400
factors <- matrix(rnorm(2 * n), n) %*% chol(matrix(c(1, 0.5, 0.5, 1), 2))
loadings <- cbind(c(1.4, 1.1, 1.7, 0.8, 0, 0, 0), c(0, 0, 0, 0.9, 1.5, -1.2, 1.0))
cuts <- list(0.2, c(-1, 1), c(-2, 0, 1.5), c(-2, -0.5, 0.7, 2), c(-0.5, 1), -0.3, c(-1.5, 0, 1))
two <- cut_items(factors %*% t(loadings) + rlogis(7 * n), cuts)
two[matrix(runif(7 * n) < 0.1, n)] <- NA
write.csv(two, "two_factors.csv", row.names = FALSE, na = "", quote = FALSE)

fit_mirt <- function(syntax) {
  fit <- mirt(two, mirt.model(syntax), "graded", quadpts = 41, TOL = 1e-6, SE = TRUE,
              SE.type = "Oakes", verbose = FALSE, technical = list(NCYCLES = 2000))
  by_item <- coef(fit, printSE = TRUE)
  rows <- function(row) {
    items <- by_item[names(two)]
    slopes <- t(sapply(items, function(item) item[row, c("a1", "a2")]))
    list(loadings = slopes[loadings != 0],
         intercepts = unname(unlist(lapply(items, function(item) item[row, -(1:2)]))),
         correlation = by_item$GroupPars[row, "COV_21"])
  }
  list(loglik = extract.mirt(fit, "logLik"), aic = extract.mirt(fit, "AIC"),
       bic = extract.mirt(fit, "BIC"), est = rows("par"), se = rows("SE"))
}
base <- "F1 = 1-4\nF2 = 4-7\nCOV = F1*F2"
by_mirt <- list(
  free = fit_mirt(base),
  constrained = fit_mirt(paste0(base, "\nCONSTRAIN = (1-2, a1)\nSTART = (7, a2, 1)\nFIXED = (7, a2)"))
)

# One factor with equal loadings is a random-intercept model, which ordinal fits under each link.
n <- 250
one <- cut_items(0.8 * rnorm(n) + matrix(rnorm(5 * n), n),
                 lapply(1:5, function(j) c(-0.9, 0.1, 1.2) + 0.15 * (j - 3)))
write.csv(one, "one_factor.csv", row.names = FALSE, quote = FALSE)
long <- data.frame(y = ordered(unlist(one)), item = factor(rep(names(one), each = n)),
                   id = factor(rep(1:n, 5)))

# With nAGQ, clmm2 exchanges the two Gumbel links. The names on the left are aqcfa's.
links <- c(probit = "probit", logit = "logistic", loglog = "cloglog", cloglog = "loglog")
by_ordinal <- list()
for (link in names(links)) for (points in c(1, 3, 5, 8)) {
  fit <- clmm2(y ~ 1, nominal = ~item, random = id, data = long, link = links[[link]],
               nAGQ = points, Hess = TRUE,
               control = clmm2.control(grtol = 1e-7, xtol = 1e-13, maxeval = 5000, gradTol = 1e-9))
  last <- length(fit$coefficients)
  by_ordinal[[length(by_ordinal) + 1]] <- list(
    link = link, quadrature = points, loglik = fit$logLik, loading = unname(fit$stDev),
    # clmm2 estimates the logarithm of the loading.
    loading_se = unname(fit$stDev) * sqrt(vcov(fit)[last, last])
  )
}

# clm, which has no factor, shows which Gumbel link is which.
by_clm <- lapply(setNames(nm = c("probit", "logit", "loglog", "cloglog")), function(link) {
  fit <- clm(ordered(y1) ~ 1, data = one, link = link)
  list(est = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))))
})

versions <- lapply(setNames(nm = c("mirt", "ordinal")), function(p) format(packageVersion(p)))
write_json(list(versions = versions, mirt = by_mirt, clmm2 = by_ordinal, clm = by_clm),
           "results.json", auto_unbox = TRUE, digits = 7, pretty = TRUE)
