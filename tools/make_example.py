"""Simulate the tutorial's data: a log-log model, one reverse-keyed item, and 9 for no answer."""

from pathlib import Path

import numpy as np
import pandas as pd

PEOPLE = 600
LOADINGS = {"calm": [1.6, 1.3, 1.5, 1.1], "energy": [1.2, 1.7, 1.0, 1.4]}
THRESHOLDS = np.array([-0.9, 0.6, 2.0, 3.4])

generator = np.random.default_rng(2018)
factors = generator.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], PEOPLE)
frame = pd.DataFrame({"id": np.arange(1, PEOPLE + 1)})
for factor, (trait, loadings) in zip(factors.T, LOADINGS.items(), strict=True):
    for number, loading in enumerate(loadings, 1):
        latent = loading * factor + generator.gumbel(size=PEOPLE)
        answers = 1 + np.searchsorted(THRESHOLDS + generator.normal(0, 0.3), latent)
        keyed = 6 - answers if (trait, number) == ("calm", 3) else answers
        frame[f"{trait}{number}"] = np.where(generator.random(PEOPLE) < 0.02, 9, keyed)
frame.to_csv(Path(__file__).parents[1] / "src/aqcfa/example/survey.csv", index=False)
