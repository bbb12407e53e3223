# Time one fit of several groups for groups.py: Rscript groups.R data.csv model estimator repeats.
suppressMessages({library(lavaan); library(mirt)})
given <- commandArgs(TRUE)
data <- read.csv(given[1])

run <- function() {
  if (given[3] == "mirt") {
    fit <- multipleGroup(data[names(data) != "g"], mirt.model(given[2]), factor(data$g),
                         itemtype = "graded", SE = TRUE, verbose = FALSE,
                         invariance = c("slopes", "intercepts", "free_means", "free_var"))
    return(extract.mirt(fit, "logLik"))
  }
  ordered <- given[3] == "WLSMV"
  equal <- c(if (ordered) "thresholds", "loadings", "intercepts")
  fit <- cfa(given[2], data, group = "g", group.equal = equal, ordered = ordered,
             estimator = given[3], std.lv = TRUE)
  parameterEstimates(fit, standardized = TRUE)
  fitMeasures(fit)
  tests <- lavInspect(fit, "test")
  tests[[length(tests)]]$stat
}

seconds <- numeric(as.integer(given[4]))
for (k in seq_along(seconds)) {
  seconds[k] <- sum(system.time(result <- suppressMessages(suppressWarnings(run())))[1:2])
}
cat(median(seconds), format(result, digits = 12))
