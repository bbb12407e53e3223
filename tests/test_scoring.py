"""Scores of new people, plausible values, and saved fits."""

import json

import numpy as np
import pandas as pd
import pytest
from examples import MIXED, ROOT, TWO, Example
from numpy.testing import assert_allclose
from oracle import log_joint
from pandas.testing import assert_frame_equal
from scipy import stats
from typer.testing import CliRunner

import aqcfa
from aqcfa.cli import app
from aqcfa.study.design.saved import read_saved

WORDS = {1: "never", 2: "seldom", 3: "often", 4: "always"}


def survey(n=400, seed=1):
    frame = TWO.draw(n, "loglog", seed).set_axis(range(100, 100 + n))
    frame.iloc[::7, 1] = 9
    frame.iloc[3] = 9
    generator = np.random.default_rng(seed)
    return frame.assign(
        y3=4 - frame.y3.where(frame.y3 < 9),
        site=generator.choice(["north", "south", "west"], n),
        age=generator.normal(40, 10, n),
    )


CASES = {
    "loglog": ("", {"link": "loglog"}),
    "dwls": ("", {"estimator": "dwls", "scaling": "marker"}),
    "ml": ("", {"estimator": "ml"}),
    "groups": ("", {"group": "site", "group_equal": "loadings,thresholds"}),
    "dwls groups": (
        "",
        {"group": "site", "group_equal": "loadings,thresholds", "estimator": "dwls"},
    ),
    "ml groups": ("", {"group": "site", "group_equal": "loadings,intercepts", "estimator": "ml"}),
    "covariates": ("; F1 ~ age + site; y4 ~ age", {"link": "logit"}),
    "second order": ("; G =~ a*F1 + a*F2", {"scaling": "variance"}),
}


@pytest.mark.parametrize(("more", "options"), CASES.values(), ids=CASES)
def test_a_saved_fit_scores_and_draws_as_the_fit_does(more, options, tmp_path):
    frame = survey()
    fit = aqcfa.fit(TWO.text + more, frame, missing=9, reverse="y3", **options)
    fit.save(tmp_path / "fit.json")
    loaded, fitted = aqcfa.load(tmp_path / "fit.json"), fit.scores()
    assert_frame_equal(loaded.parameters, fit.parameters)
    assert loaded.measures == pytest.approx(fit.measures, nan_ok=True)
    for rows in (frame.iloc[::-1, ::-1], frame.iloc[[5]], frame.iloc[[3]], frame.iloc[:0]):
        assert_frame_equal(loaded.scores(rows), fitted.loc[rows.index], atol=2e-3)
    assert_frame_equal(fit.scores(frame[:9]), loaded.scores(frame[:9]))

    draws = loaded.plausible_values(100, frame[:40], seed=1)
    assert draws.isna().all(axis=1).tolist() == fitted.F1[:40].isna().tolist()
    for factor in fit.model.factors:
        centred = draws.filter(like=f"{factor}_").sub(fitted[factor][:40], axis=0)
        standard = centred.div(fitted[f"{factor}_se"][:40], axis=0).dropna().to_numpy()
        assert (standard.mean(), standard.std()) == pytest.approx((0, 1), abs=0.05)
        assert abs((standard[:, 1:] * standard[:, :-1]).mean()) < 0.06


def test_plausible_values_follow_a_skewed_posterior():
    steep = Example("F =~ y1 + y2 + y3", [[4.0], [3.0], [3.5]], [[1]], [[-2, 1]] * 3)
    fit = aqcfa.fit(steep.text, steep.draw(2000, "loglog"), link="loglog")
    cuts = fit.model.thresholds.at(fit.estimates).reshape(3, 2)
    grid = np.linspace(-7, 7, 2801)
    for row in ([1, 1, 1], [3, 3, 3], [1, 3, np.nan]):
        logs = log_joint(
            grid[:, None], row, fit.model.loadings.at(fit.estimates), [[1]], cuts, "loglog"
        )
        below = np.cumsum(np.exp(logs - logs.max()))
        people = pd.DataFrame([row] * 4000, columns=fit.model.items)
        draws = fit.plausible_values(1, people, seed=2).F_1
        assert stats.kstest(np.interp(draws, grid, below / below[-1]), "uniform").pvalue > 0.01


def test_plausible_values_are_the_same_on_any_number_of_threads(monkeypatch):
    fit, draws = aqcfa.fit(MIXED.text, MIXED.draw(2500)), []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        draws.append(fit.plausible_values(2, seed=3))
    assert_frame_equal(*draws, check_exact=True)


def test_plausible_values_keep_the_factors_covariances_which_scores_do_not():
    fit = aqcfa.fit(MIXED.text, MIXED.draw(3000))
    draws = fit.plausible_values(2, seed=3)
    assert list(draws) == ["F1_1", "F1_2", "F2_1", "F2_2"]
    expected = fit.model.factor_covariances(fit.estimates)
    assert_allclose(draws[["F1_2", "F2_2"]].cov(), expected, atol=0.07)
    assert fit.scores().F1.var() < 0.8 * expected[0, 0]
    assert_frame_equal(draws, fit.plausible_values(2, seed=3))
    with pytest.raises(aqcfa.AqcfaError, match="from 1 to 1000, not 0"):
        fit.plausible_values(0)


@pytest.mark.parametrize("estimator", ["aq", "ml"])
def test_worded_answers_keep_their_order_and_an_unseen_one_is_refused(estimator):
    frame = TWO.draw(300).replace(WORDS)
    fit = aqcfa.fit(TWO.text, frame, levels=list(WORDS.values()), reverse="y2", estimator=estimator)
    shouted = frame[:20].map(str.upper)
    assert_allclose(fit.scores(shouted), fit.scores()[:20], atol=1e-3)
    shouted.loc[4, "y5"] = "At times"
    with pytest.raises(aqcfa.DataError, match=r"y5 is 'At times' in data row 5.* never saw"):
        fit.scores(shouted)
    assert fit.scores(shouted, missing="at times").F1.notna().sum() == 19 + (estimator == "aq")


def test_what_the_fit_never_saw_is_refused():
    frame = survey()
    fit = aqcfa.fit(TWO.text, frame, missing=9, group="site")
    for change, words in [
        (
            {"y1": 4},
            "y1 is '4' in data row 1, which is not among its levels: 1, 2, 3. The fit never",
        ),
        ({"site": "east"}, "site is 'east' in data row 1, which .* The fit never saw"),
    ]:
        with pytest.raises(aqcfa.DataError, match=words):
            fit.scores(frame.assign(**change))
    with pytest.raises(aqcfa.DataError, match="no column 'y6'"):
        fit.scores(frame.drop(columns="y6"))


def test_a_saved_fit_holds_no_answers_and_is_a_population(tmp_path):
    paths = [tmp_path / f"{n}.json" for n in (300, 3000)]
    for path in paths:
        (fit := aqcfa.fit(TWO.text, TWO.draw(int(path.stem)), link="logit")).save(path)
    assert len({len(path.read_text().splitlines()) for path in paths}) == 1
    (printed := tmp_path / "printed.json").write_text(fit.to_json())
    assert read_saved(paths[1].read_text()) == read_saved(printed.read_text())
    assert "logit" in repr(aqcfa.load(paths[1]))


def test_the_released_format_still_scores():
    loaded = aqcfa.load(ROOT / "tests/stored/fit-format-1.json")
    stored = pd.read_csv(ROOT / "tests/stored/fit-format-1.csv")
    scores = loaded.scores(stored)
    assert_frame_equal(scores, stored[scores.columns], atol=1e-3)


def test_files_that_cannot_be_saved_or_loaded(tmp_path):
    path, fit = tmp_path / "fit.json", aqcfa.fit(TWO.text, TWO.draw(300))
    fit.save(path)
    saved = json.loads(path.read_text())
    short = saved["scoring"] | {"items": saved["scoring"]["items"][1:]}
    for text, words in [
        (fit.to_json(), "is not a saved fit"),
        ("y1,y2", "is not a saved fit"),
        (json.dumps(saved | {"format": 2}), "has format 2, and this version reads up to 1"),
        (
            json.dumps(saved | {"scoring": saved["scoring"] | {"link": "x"}}),
            "damaged at scoring.link",
        ),
        (json.dumps(saved | {"scoring": short}), "damaged at scoring"),
    ]:
        path.write_text(text)
        with pytest.raises(aqcfa.AqcfaError, match=words):
            aqcfa.load(path)
    with pytest.raises(aqcfa.ModelError, match="Only a converged fit can be saved"):
        aqcfa.fit(TWO.text, TWO.draw(300), max_iterations=1).save(path)
    with pytest.raises(aqcfa.AqcfaError, match=r"must end in one of: \.json"):
        fit.save(tmp_path / "answers.csv")


def test_the_commands_save_and_score(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    survey().to_csv("old.csv", index=False)
    survey(30, seed=2).to_csv("new.csv", index=False)

    def call(line, *more):
        return CliRunner().invoke(app, [*line.split(), *more])

    assert (
        call("fit old.csv --missing 9 --reverse y3 --save m.json --model", TWO.text).exit_code == 0
    )
    printed = call("score m.json new.csv").stdout
    assert printed.startswith("row,F1,F1_se,F2,F2_se\n1,")
    assert call("score m.json new.csv --output s.csv --plausible-values 2 --seed 1").exit_code == 0
    written, loaded = pd.read_csv("s.csv", index_col="row"), aqcfa.load("m.json")
    assert_allclose(written.iloc[:, :4], loaded.scores("new.csv"))
    assert_allclose(written.iloc[:, 4:], loaded.plausible_values(2, "new.csv", seed=1))
    refused = call("score m.json new.csv --output new.csv")
    assert (refused.exit_code, "would replace" in refused.stderr) == (2, True)
