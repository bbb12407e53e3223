# Time R's packages for peers.py: Rscript peers.R jobs.json. Prints JSON.
library(jsonlite)
suppressMessages({library(lavaan); library(mirt)})

by_lavaan <- function(job, data) {
  ordered <- !job$estimator %in% c("ML", "MLM")
  cfa(job$model, data, ordered = ordered, estimator = job$estimator, std.lv = TRUE)
}

by_mirt <- function(job, data) {
  mirt(data, mirt.model(job$model), itemtype = "graded", SE = TRUE, verbose = FALSE)
}

describe <- function(fit) {
  if (!inherits(fit, "lavaan")) return(list(loglik = extract.mirt(fit, "logLik")))
  tests <- lavInspect(fit, "test")
  list(chisq = tests[[length(tests)]]$stat, parameters = parameterEstimates(fit)[c("lhs", "op", "rhs", "est")])
}

time_job <- function(job) {
  data <- read.csv(job$data)
  run <- if (job$estimator == "mirt") by_mirt else by_lavaan
  seconds <- numeric(job$repeats)
  for (k in seq_along(seconds)) {
    seconds[k] <- sum(system.time(fit <- run(job, data), gcFirst = FALSE)[1:2])
  }
  c(list(seconds = median(seconds)), describe(fit))
}

results <- suppressMessages(suppressWarnings(lapply(read_json(commandArgs(TRUE)), time_job)))
versions <- paste0("lavaan ", packageVersion("lavaan"), ", R mirt ", packageVersion("mirt"))
cat(toJSON(list(versions = versions, results = results), auto_unbox = TRUE, digits = NA))
