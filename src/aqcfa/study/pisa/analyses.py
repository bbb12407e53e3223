"""Draw samples of the PISA answers, describe them, and fit them."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from aqcfa.data.frames import responses_from_frame
from aqcfa.estimation.estimate import estimate
from aqcfa.estimation.options import Options, Order
from aqcfa.model.links import LINKS
from aqcfa.model.specification import specify
from aqcfa.study.pisa import design
from aqcfa.study.pisa.files import read_responses, write_fits
from aqcfa.study.pisa.sampling import fit_under_design


def draw_samples(answers: pd.DataFrame, seed: int, draw: int) -> list[pd.DataFrame]:
    """Return one sample of each size, without replacement. Draw 1 stands for the paper's."""
    return [
        answers.sample(n, random_state=np.random.default_rng([seed, draw, n]))
        for n in design.SAMPLE_SIZES
    ]


def recode(answers: pd.DataFrame, categories: int) -> pd.DataFrame:
    codes = np.array(design.RECODINGS[categories])[answers[design.ITEMS].to_numpy() - 1]
    return pd.DataFrame(codes, columns=design.ITEMS)


def describe(samples: list[pd.DataFrame]) -> pd.DataFrame:
    """Describe each scale's sum scores."""
    statistics = {"mean": "mean", "sd": "std", "min": "min", "max": "max"}
    statistics |= {"skewness": "skew", "kurtosis": "kurt"}
    rows = []
    for categories, sample, scale in product(design.RECODINGS, samples, design.SCALES):
        sums = recode(sample, categories)[design.SCALES[scale]].sum(axis=1)
        keys = {"categories": categories, "n": len(sample), "scale": scale}
        rows.append(keys | {name: sums.agg(how) for name, how in statistics.items()})
    return pd.DataFrame(rows)


def fit_draw(answers: Path, seed: int, draw: int, max_iterations: int, output: Path) -> None:
    samples = draw_samples(read_responses(answers), seed, draw)
    cells = product(design.FACTORS, design.RECODINGS, samples, design.ORDERS, LINKS)
    rows = [{"draw": draw} | fit_sample(*cell, max_iterations) for cell in cells]
    write_fits(output, pd.DataFrame(rows).drop(columns="settled"))


def fit_whole(
    answers: Path, factors: int, categories: int, link: str, max_iterations: int, output: Path
) -> None:
    rows = read_responses(answers)
    row = fit_sample(factors, categories, rows, "auto", link, max_iterations)
    if design.SEX in rows and row["status"] != "unusable_data":
        students = recode(rows, categories).join(rows[design.BACKGROUND])
        row |= fit_under_design(factors, categories, students, link, max_iterations)
    write_fits(output, pd.DataFrame([row]))


def fit_sample(
    factors: int,
    categories: int,
    sample: pd.DataFrame,
    order: Order,
    link: str,
    max_iterations: int,
) -> dict[str, object]:
    model = specify(design.model(factors))
    scale = range(1, categories + 1)
    responses = responses_from_frame(recode(sample, categories), model.items, levels=scale)
    row: dict[str, object] = {"factors": factors, "categories": categories, "n": len(sample)}
    row |= {"link": link, "quadrature": order, "status": "unusable_data"}
    row |= dict.fromkeys(["loglik", "aic", "bic", "settled"]) | {
        "message": responses.why_unusable()
    }
    if not row["message"]:
        fit = estimate(
            model, responses, Options(link=link, quadrature=order, max_iterations=max_iterations)
        )
        row |= {
            k: getattr(fit, k) for k in ("quadrature", "status", "loglik", "aic", "bic", "message")
        }
        row["settled"] = fit.settling and fit.settling.settled
    return row
