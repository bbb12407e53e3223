"""Fit the PISA answers as the weighted sample of schools that they are."""

from dataclasses import replace

import pandas as pd

from aqcfa.estimation.estimate import estimate
from aqcfa.estimation.options import Options
from aqcfa.inference.invariance import climb
from aqcfa.inputs import read_inputs
from aqcfa.study.pisa import design


def fit_under_design(
    factors: int, categories: int, students: pd.DataFrame, link: str, max_iterations: int
) -> dict[str, object]:
    """Return columns for the row of `whole`. One model also gets its invariance by sex."""
    text, scale = design.model(factors), range(1, categories + 1)
    options = Options.of(
        design.SAMPLING | {"link": link, "levels": scale, "max_iterations": max_iterations}
    )
    fit = estimate(*read_inputs(text, students, options), options)
    row = {f"design_{name}": getattr(fit, name) for name in ("status", "loglik", "aic")}
    if (factors, categories) != design.BY_SEX:
        return row
    options = replace(options, group=design.SEX, group_label=design.SEXES)
    ladder = climb(*read_inputs(text, students, options), options)
    table, means = ladder.table.set_index("level"), ladder.means.query("level == 'scalar'")
    for level in ("metric", "scalar"):
        for name in ("chisq", "df", "pvalue"):
            row[f"sex_{level}_{name}"] = table.loc[level, f"{name}_diff"]
    freed = ladder.constraints[ladder.constraints["freed"]]
    row["sex_freed"] = " ".join(freed["item"].unique())
    row["sex_effect"] = ladder.constraints["effect"].max()
    return row | {f"sex_d_{f}": d for f, d in zip(means["factor"], means["d"], strict=True)}
