"""Simulate the data of docs/groups.md: pupils in schools, with one item that is biased by sex."""

from pathlib import Path

import numpy as np
import pandas as pd

SCHOOLS, PUPILS = 60, 20
LOADINGS = {"calm": [1.6, 1.3, 1.5, 1.1], "energy": [1.2, 1.7, 1.0, 1.4]}
THRESHOLDS = np.array([-2.2, -0.7, 0.7, 2.2])

generator = np.random.default_rng(2022)
school = np.arange(SCHOOLS).repeat(PUPILS)
boy, age = generator.integers(2, size=len(school)), generator.integers(12, 18, len(school))
rural = school < SCHOOLS / 2  # half the sample, and a fifth of the population
frame = pd.DataFrame({"school": school + 1, "region": np.where(rural, "rural", "urban")})
frame = frame.assign(weight=np.where(rural, 10, 40), sex=np.where(boy, "boy", "girl"), age=age)
between, within = (
    generator.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], n) for n in (SCHOOLS, len(school))
)
factors = 0.4 * between[school] + 0.9 * within + np.outer(boy, [0.3, 0])
factors += np.outer(age - 14.5, [0, -0.1]) + np.outer(rural, [0.4, 0])
for factor, (trait, loadings) in zip(factors.T, LOADINGS.items(), strict=True):
    for number, loading in enumerate(loadings, 1):
        bias = 0.8 * boy * ((trait, number) == ("energy", 2))
        latent = loading * factor + bias + generator.logistic(size=len(school))
        frame[f"{trait}{number}"] = 1 + np.searchsorted(THRESHOLDS, latent)
frame.to_csv(Path(__file__).parents[1] / "src/aqcfa/example/schools.csv", index=False)
