# Omega total and omega hierarchical by semTools and psych, on data that this script simulates.
# Run it here, as: Rscript omega.R
library(jsonlite)
library(lavaan)

set.seed(1)
n <- 800
loadings <- cbind(seq(1.2, 0.7, length.out = 9), diag(3) %x% c(0.6, 0.9, 0.7))
latent <- matrix(rnorm(n * 4), n) %*% t(loadings) + rnorm(n * 9)
data <- setNames(as.data.frame(1 + (latent > -1) + (latent > 0.2) + (latent > 1.4)), paste0("y", 1:9))
write.csv(data, "omega.csv", row.names = FALSE)

subscales <- split(names(data), rep(c("S1", "S2", "S3"), each = 3))
specific <- paste(names(subscales), "=~", sapply(subscales, paste, collapse = " + "), collapse = "; ")
bifactor <- paste("G =~", paste(names(data), collapse = " + "), ";", specific)
second_order <- paste(specific, "; G =~ S1 + S2 + S3")
fit_model <- function(model, ...) cfa(model, data, std.lv = TRUE, orthogonal = TRUE, ...)
compute_omega <- function(fit, ...) as.list(semTools::compRelSEM(fit, obs.var = FALSE, ...))

# compRelSEM gives each factor's own part, and with return.total the part of all the factors.
describe_bifactor <- function(estimator, ...) {
  fit <- fit_model(bifactor, ...)
  own <- compute_omega(fit, return.total = TRUE)
  result <- list(model = bifactor, estimator = estimator,
                 omega = own["total"], omega_hierarchical = own[c("G", names(subscales))])
  names(result$omega) <- "G"
  result
}
# For ordinal items it leaves out the second-order factor's own part.
describe_second_order <- function(estimator, ...) {
  omegas <- compute_omega(fit_model(second_order, ...), higher = "G", return.total = TRUE)
  list(model = second_order, estimator = estimator,
       omega = c(omegas[names(subscales)], G = omegas$total), omega_hierarchical = omegas[names(omegas) == "G"])
}
# psych works with standardized loadings, so under WLSMV it describes the latent responses.
by_psych <- psych::omegaFromSem(fit_model(bifactor, ordered = TRUE), plot = FALSE)$omega.group
latent_totals <- list(model = bifactor, estimator = "dwls",
                      omega_latent = setNames(as.list(by_psych[, "total"]), c("G", names(subscales))))

versions <- sapply(c("lavaan", "semTools", "psych"), function(p) format(packageVersion(p)), simplify = FALSE)
write_json(list(versions = versions,
                semTools = list(describe_bifactor("ml"), describe_bifactor("dwls", ordered = TRUE),
                                describe_second_order("ml"), describe_second_order("dwls", ordered = TRUE)),
                psych = latent_totals),
           "omega.json", auto_unbox = TRUE, digits = I(7), pretty = TRUE)
