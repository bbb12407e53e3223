# C2 and M2 by mirt, on the data that make.R and lavaan.R simulate.
# Run it here, as: Rscript c2.R
library(jsonlite)
library(mirt)

# mirt's M2 does not differentiate by the factors' covariances, though its df count them. So the
# factors here are uncorrelated, and a cross-loading stands in for their correlation.
cases <- list(
  list(data = "one_factor", rows = NULL),
  list(data = "lavaan_ordinal", rows = NULL),
  list(data = "lavaan_binary", rows = NULL),
  list(data = "lavaan_ordinal", rows = "F1 = 1-7\nF2 = 5-8"),
  list(data = "lavaan_mtmm_ordinal", rows = "F1 = 1-9\nF2 = 1, 4, 7")
)
describe <- function(case) {
  data <- na.omit(read.csv(paste0(case$data, ".csv")))
  model <- mirt.model(if (is.null(case$rows)) paste0("F1 = 1-", ncol(data)) else case$rows)
  fit <- mirt(data, model, "graded", quadpts = 61, TOL = 1e-7, verbose = FALSE,
              technical = list(NCYCLES = 10000))
  loads <- coef(fit, simplify = TRUE)$items[, seq_len(extract.mirt(fit, "nfact")), drop = FALSE] != 0
  lines <- apply(loads, 2, function(on) paste(names(data)[on], collapse = " + "))
  c(list(data = case$data, model = paste0("F", seq_along(lines), " =~ ", lines, collapse = "; "),
         loglik = extract.mirt(fit, "logLik")), as.list(M2(fit, type = "C2", quadpts = 61)))
}
write_json(list(version = format(packageVersion("mirt")), fits = lapply(cases, describe)),
           "c2.json", auto_unbox = TRUE, digits = I(7), pretty = TRUE)
