"""A study of users' populations, and saved fits with groups, as 0.2.0 wrote them."""

import tarfile

import pandas as pd
import pytest
from examples import ROOT, command, jobs_in, run, snapshot
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import aqcfa


def extract_archive(name, directory):
    with tarfile.open(ROOT / "tests/stored" / name) as archive:
        archive.extractall(directory, filter="data")
    return directory


def test_the_study_is_taken_over_without_a_refit(tmp_path):
    output = extract_archive("format-1-extended.tar.xz", tmp_path) / "results"
    stored_files = snapshot(output, "data/*/*", "fits/*/*/*")
    stored_tables = {
        name: pd.read_csv(output / f"tables/{name}.csv")
        for name in ("convergence", "rmse", "parameters", "tests", "scores", "planning")
    }
    assert not {"generate", "fit"} & jobs_in(run(tmp_path)).keys()
    assert snapshot(output, "data/*/*", "fits/*/*/*") == stored_files
    for name, expected in stored_tables.items():
        assert_frame_equal(pd.read_csv(output / f"tables/{name}.csv")[list(expected)], expected)
    assert "All is sound" in command(tmp_path, "verify")


@pytest.mark.parametrize("estimator", ["aq", "dwls", "ml"])
def test_a_saved_fit_gives_the_scores_that_it_gave(tmp_path, estimator):
    extract_archive("fits-format-1.tar.xz", tmp_path)
    scores = aqcfa.load(tmp_path / f"fit-{estimator}.json").scores(tmp_path / "scores.csv")
    assert_allclose(scores.F, pd.read_csv(tmp_path / "scores.csv")[estimator], atol=1e-3)
