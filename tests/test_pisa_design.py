"""The PISA application's fits under the sampling design, on a simulated extract."""

import numpy as np
import pandas as pd
import pytest
from oracle import draw

import aqcfa
from aqcfa.display.tables.text import as_text
from aqcfa.study.pisa import design
from aqcfa.study.pisa.analyses import fit_whole
from aqcfa.study.pisa.source import extract
from aqcfa.study.report.tables.pisa import _by_sex


def test_an_extract_with_the_design_gives_its_fit_and_invariance_by_sex(tmp_path):
    loadings = np.repeat(np.eye(3), [4, 6, 5], axis=0)
    frame = draw(1, 1500, loadings, 0.4 + 0.6 * np.eye(3), [[-1, 0, 0.7, 1.5]] * 15, missing=0.003)
    frame, row = frame.set_axis(design.ITEMS, axis=1), frame.index
    frame = frame.assign(W_FSTUWT=1 + row % 3 / 7, CNTSCHID=row // 10, ST004D01T=1 + row % 2)
    frame["STRATUM"] = np.where(row < 100, "ALB01", np.where(row < 800, "TUR01", "TUR02"))
    biased = design.SCALES["ST216"][1]
    frame[biased] = np.minimum(frame[biased] + (row % 4 == 1), 5)
    frame.to_csv(tmp_path / "extract.csv")

    extract(tmp_path / "extract.csv", answers := tmp_path / "answers.parquet")
    fit_whole(answers, 3, 5, "probit", 200, tmp_path / "fits.csv")
    fits = pd.read_csv(tmp_path / "fits.csv")
    fit = aqcfa.fit(design.model(3), frame[100:], missing="listwise", **design.SAMPLING)
    assert (fits.n[0], fits.design_aic[0]) == pytest.approx((fit.n, fit.aic))
    assert fits.sex_metric_df[0] == 12
    assert biased in as_text([_by_sex(fits)])
    assert fits.sex_freed[0].split()[0] == biased
