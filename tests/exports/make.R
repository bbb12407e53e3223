# Writes the R files of this folder from clean.csv: Rscript make.R
survey <- read.csv("clean.csv")
words <- c("never", "rarely", "sometimes", "often", "always")

tibble <- survey
tibble$y1 <- factor(words[survey$y1], words, ordered = TRUE)
tibble$y2 <- factor(survey$y2)
tibble$when <- as.Date("2024-02-01")
tibble$nested <- as.list(survey$y1)
tibble$matrix <- as.matrix(survey)
tibble$group <- c("a", "é", NA)
tibble$age <- c(20L, NA, 40L)
class(tibble) <- c("tbl_df", "tbl", "data.frame")
saveRDS(tibble, "tibble.rds")

# Columns as haven's read_sav(user_na = TRUE) makes them, and a last row without answers.
labelled <- rbind(survey, c(9, 98, NA, 9))
labelled[] <- lapply(labelled, function(codes) structure(
  as.numeric(codes), labels = setNames(1:5 + 0, words), na_values = 9, na_range = c(97, 99),
  class = c("haven_labelled_spss", "haven_labelled", "vctrs_vctr", "double")
))
codebook <- data.frame(item = names(survey))
save(codebook, words, labelled, file = "workspace.rda")
save(survey, labelled, file = "two_frames.rda")
saveRDS(as.matrix(survey), "matrix.rds")
