"""Covariance matrices as data, in the forms that people write them."""

import numpy as np
import pandas as pd
import pytest
from examples import TWO
from numpy.testing import assert_allclose

import aqcfa

FRAME = TWO.draw(300)
MATRIX = FRAME.cov()
LOWER = MATRIX.where(np.tri(6) > 0)
SOME = "F =~ y5 + y1 + y2 + y3"


def typed(separator, header=True, labels=True, upper=False):
    lines = [separator.join(MATRIX)] * header
    for k, (name, row) in enumerate(MATRIX.iterrows()):
        numbers = [
            f"{value:.12f}".removeprefix("0") for value in (row[k:] if upper else row[: k + 1])
        ]
        lines.append(separator.join([name] * labels + numbers))
    return "\n".join(lines) + "\n"


FORMS = {
    "frame": MATRIX,
    "lower": LOWER,
    "upper": LOWER.T,
    "unnamed rows": MATRIX.reset_index(drop=True),
    "names in a column": LOWER.reset_index(),
    "rows in another order": MATRIX[::-1],
    "csv": MATRIX.to_csv(),
    "csv with a corner and a title": "Table 1\n\n" + LOWER.to_csv(index_label="item"),
    "csv of the upper triangle": LOWER.T.to_csv(index=False),
    "decimal commas": LOWER.to_csv(sep=";", decimal=","),
    "spaces": typed("  "),
    "spaces, upper": typed(" ", upper=True),
    "no header": typed(" ", header=False),
    "no labels": typed("\t", labels=False),
    "rows of means": pd.concat([MATRIX, FRAME.agg(["mean", "std"])]).to_csv(),
    "columns of means": FRAME.agg(["mean", "std"]).T.join(LOWER).to_csv(index_label="Variable"),
    "numbered columns": LOWER.set_axis(range(1, 7), axis=1).to_csv(),
    "a numbered title": "Table 1 Covariances\n" + typed(" "),
    "workbook": None,
}


@pytest.fixture(params=FORMS)
def matrix(request, tmp_path):
    form = FORMS[request.param]
    if form is None:
        LOWER.to_excel(path := tmp_path / "matrix.xlsx")
    elif isinstance(form, str):
        (path := tmp_path / "matrix.txt").write_text(form)
    else:
        return form
    return path


def test_a_matrix_gives_the_fit_of_its_scores(matrix):
    raw = aqcfa.fit(SOME, FRAME, estimator="ml", reverse="y2")
    fit = aqcfa.fit(SOME, matrix, estimator="ml", n=300, reverse="y2")
    assert_allclose(fit.parameters[["est", "se"]], raw.parameters[["est", "se"]], atol=1e-9)
    assert fit.measures == pytest.approx(raw.measures)
    assert_allclose(fit.reliability().alpha, raw.reliability().alpha)


@pytest.mark.parametrize("estimator", ["aq", "ml"])
def test_a_matrix_is_never_taken_for_people(matrix, estimator):
    with pytest.raises(aqcfa.DataError, match="are a covariance or correlation matrix"):
        aqcfa.fit(SOME, matrix, estimator=estimator)


def changed(row, column, value):
    matrix = MATRIX.astype(object)
    matrix.loc[row, column] = value
    return matrix


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (changed("y1", "y2", 0.01), {}, "both .* for y1 and y2"),
        (changed("y1", "y2", 0.01), {"n": None}, "are a covariance or correlation matrix"),
        (changed("y1", "y2", ".3**"), {}, r"has '\.3\*\*' for y1 and y2"),
        (changed("y2", "y2", "-"), {}, "has '-' for y2 and y2"),
        (changed("y2", "y2", None), {}, "positive variance of y2"),
        (LOWER.replace(LOWER.y1.y2, np.nan), {}, "no entry for y1 and y2"),
        (LOWER.replace(LOWER.y1.y2, 5.0), {}, "not positive definite. Is an entry mistyped"),
        (MATRIX, {"n": 4}, "above the 4 items"),
        (MATRIX, {"n": 300.5}, "whole number"),
        (MATRIX, {"robust": True}, "need each person's scores"),
        (MATRIX, {"missing": 9}, "missing and levels"),
        (FRAME, {}, "For raw scores, leave n out"),
    ],
)
def test_refusals_name_their_cause(data, options, cause):
    with pytest.raises(aqcfa.DataError, match=cause):
        aqcfa.fit(SOME, data, estimator="ml", **{"n": 300} | options)


def test_a_file_of_scores_is_no_matrix(tmp_path):
    FRAME.to_csv(path := tmp_path / "scores.csv", index=False)
    with pytest.raises(aqcfa.DataError, match="300 rows of numbers under 6 names"):
        aqcfa.fit(SOME, path, estimator="ml", n=300)
    square = pd.concat([FRAME[:40], *[FRAME[:40].add_suffix(str(k)) for k in range(6)]], axis=1)
    assert aqcfa.fit(SOME, square.iloc[:, :40], estimator="ml").n == 40
