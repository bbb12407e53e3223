"""No cache keeps a deleted fit, its sample or its matrices alive."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from examples import TWO

import aqcfa
from aqcfa.inference.margins.c2 import projection_of

OPTIONS = [
    {},
    {"estimator": "dwls"},
    {"estimator": "ml", "robust": True},
    {"weights": "weight"},
    {"group": "sex"},
]


def simulate_responses(seed=0):
    frame = TWO.draw(300, seed=seed).assign(sex=["f", "m"] * 150, weight=np.linspace(1, 2, 300))
    frame.loc[:20, "y2"] = np.nan
    return frame


def read_results(fit):
    return fit.measures, fit.summary(), fit.to_json(), fit.scores(), fit.parameters


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_deleted_fit_is_freed_with_its_data(options):
    frame = simulate_responses()
    fit = aqcfa.fit(TWO.text, frame, **options)
    read_results(fit)
    objects = {"fit": fit, "frame": frame, "sample": fit.responses, "covariance": fit.covariance}
    if fit.test == "c2" and not fit.design:
        objects["weights"] = projection_of(fit).scores[0].weight
    references = {name: weakref.ref(value) for name, value in objects.items()}
    del fit, frame, objects
    assert references["fit"]() is None  # without waiting for the cycle collector
    gc.collect()
    assert [name for name, reference in references.items() if reference() is not None] == []


def test_only_the_latest_fit_keeps_the_matrices_of_c2():
    first, second = (aqcfa.fit(TWO.text, simulate_responses(seed)) for seed in range(2))
    reference = weakref.ref(projection_of(first))
    assert reference() is projection_of(first)
    projection_of(second)
    assert reference() is None


def test_reading_the_results_adds_no_matrices_to_a_pickle():
    fit = aqcfa.fit(TWO.text, simulate_responses())
    measures = read_results(fit)[0]
    pickled = pickle.dumps(fit)
    assert b"Projection" not in pickled
    assert pickle.loads(pickled).measures == pytest.approx(measures, nan_ok=True)
