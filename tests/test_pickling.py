"""Every result and every error survives pickling, and so returns from a process pool."""

import inspect
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import pytest
from examples import ONE

import aqcfa
from aqcfa import errors

RNG = np.random.default_rng(0)
DATA = ONE.draw(300).assign(
    group=np.arange(300) % 2,
    cluster=np.arange(300) // 5,
    weight=RNG.uniform(0.5, 2, 300),
    age=RNG.normal(size=300),
    region=RNG.choice(["north", "south", "west"], 300),
)
GROUPS = {"group": "group", "group_equal": "loadings"}
DESIGN = {"weights": "weight", "cluster": "cluster"}


def copy_by_pickle(result):
    """Pickle `result` before and after its tables are read, and return the later copy."""
    unread = pickle.dumps(result)
    expected = type(result), result.summary(), result.to_json()
    for copy in pickle.loads(unread), pickle.loads(pickle.dumps(result)):
        assert (type(copy), copy.summary(), copy.to_json()) == expected
    return copy


@pytest.mark.parametrize(
    ("extra_syntax", "options"),
    [
        ("", {"link": "probit"}),
        ("", {"link": "logit", **GROUPS}),
        ("", {"link": "loglog", **DESIGN}),
        ("; F ~ a*age + region; d := plogis(a)", {"link": "cloglog"}),
        ("", {"link": "auto"}),
        ("", {"estimator": "gh", "link": "logit", "quadrature": 9}),
        ("", {"estimator": "dwls", **GROUPS}),
        ("", {"estimator": "uls", **DESIGN}),
        ("", {"estimator": "wls"}),
        ("", {"estimator": "ml", "robust": True}),
    ],
    ids=str,
)
def test_a_fit_and_its_saved_fit(extra_syntax, options, tmp_path):
    fit = aqcfa.fit(ONE.text + extra_syntax, DATA, **options)
    copy = copy_by_pickle(fit)
    pd.testing.assert_frame_equal(copy.parameters, fit.parameters)
    pd.testing.assert_frame_equal(copy.scores(), fit.scores())
    copy.save(tmp_path / "fit.json")
    saved = copy_by_pickle(aqcfa.load(tmp_path / "fit.json"))
    pd.testing.assert_frame_equal(saved.scores(DATA), fit.scores(DATA))


def test_results_that_hold_several_fits():
    ranking = aqcfa.compare(ONE.text, DATA)
    assert copy_by_pickle(ranking).best == ranking.best
    invariance = aqcfa.invariance(ONE.text, DATA, group="group", link="logit")
    pd.testing.assert_frame_equal(copy_by_pickle(invariance).table, invariance.table)
    series = aqcfa.check_quadrature(ONE.text, DATA, link="loglog", orders=[5, 8, 11])
    pd.testing.assert_frame_equal(copy_by_pickle(series).table, series.table)


def test_a_fit_and_an_error_return_from_a_process_pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        remote = pool.submit(aqcfa.fit, ONE.text, DATA, link="logit").result()
        with pytest.raises(aqcfa.DataError, match="absent"):
            pool.submit(aqcfa.fit, "F =~ y1 + y2 + absent", DATA).result()
    local = aqcfa.fit(ONE.text, DATA, link="logit")
    restricted = aqcfa.fit("F =~ NA*y1 + a*y2 + y3 + a*y4; F ~~ 1*F", DATA, link="logit")
    test = copy_by_pickle(aqcfa.likelihood_ratio_test(remote, restricted))
    assert test.chisq == pytest.approx(2 * (local.loglik - restricted.loglik))
    assert remote.summary() == local.summary()


@pytest.mark.parametrize(
    "error_type",
    [cls for _, cls in inspect.getmembers(errors, inspect.isclass) if issubclass(cls, Exception)],
)
def test_errors(error_type):
    copy = pickle.loads(pickle.dumps(error_type("The cause.")))
    assert (type(copy), str(copy)) == (error_type, "The cause.")
