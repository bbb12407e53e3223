"""An estimator of one's own: lavaan, through `Rscript`.

    aqcfa run --config estimators=config/estimators/lavaan.py:fit

The R code is in this file, so that a study notices when it changes.
"""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

SCRIPT = """
data <- read.csv("data.csv", check.names = FALSE)
group <- if ("group" %in% names(data)) "group"
fit <- lavaan::cfa(
  readLines("model.txt"), data, ordered = TRUE, std.lv = TRUE, missing = "pairwise",
  estimator = commandArgs(TRUE), group = group,
  group.equal = readLines("equal.txt"), group.partial = readLines("partial.txt")
)
status <- "converged"
if (!lavaan::lavInspect(fit, "post.check")) status <- "improper"
if (!lavaan::lavInspect(fit, "converged")) status <- "iteration_limit"
writeLines(status, "status.txt")
if (status == "converged") {
  rows <- subset(lavaan::parTable(fit), op != "==")
  standardized <- subset(lavaan::standardizedSolution(fit), op != "==")
  rows <- transform(rows, free = free > 0, std = standardized$est.std, std_se = standardized$se)
  write.csv(rows, "parameters.csv", row.names = FALSE)
  write.csv(t(unclass(lavaan::fitMeasures(fit))), "measures.csv", row.names = FALSE)
}
"""


def fit(model, data, estimator_in_r="WLSMV", group=None, group_equal=(), group_partial=()):
    with TemporaryDirectory() as name:
        folder = Path(name)
        data.to_csv(folder / "data.csv", index=False)
        texts = {"model": [model], "equal": group_equal, "partial": group_partial}
        for stem, lines in texts.items():
            (folder / f"{stem}.txt").write_text("".join(f"{line}\n" for line in lines), "utf-8")
        (folder / "fit.R").write_text(SCRIPT, "utf-8")
        command = ["Rscript", "fit.R", estimator_in_r]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(done.stderr.strip())
        if (status := (folder / "status.txt").read_text().strip()) != "converged":
            return {"status": status}
        return {
            "parameters": pd.read_csv(folder / "parameters.csv"),
            "measures": pd.read_csv(folder / "measures.csv").iloc[0].to_dict(),
        }
