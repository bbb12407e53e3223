"""The PISA application, on a simulated file laid out as OECD's is."""

import functools
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from examples import run, wide_tables
from numpy.testing import assert_allclose, assert_array_equal
from oracle import draw
from scipy import stats

import aqcfa
from aqcfa.study.pisa import design
from aqcfa.study.pisa.analyses import draw_samples
from aqcfa.study.pisa.source import extract

ANSWERS = "answers.digest.parquet"


@pytest.fixture(scope="module")
def students():
    loadings = 0.7 * np.repeat(np.eye(3), [4, 6, 5], axis=0)
    frame = draw(1, 1500, loadings, 0.4 + 0.6 * np.eye(3), [[-1, 0, 0.7, 1.5]] * 15, missing=0.005)
    frame = frame.set_axis(design.ITEMS, axis=1)
    return frame.assign(CNT=np.where(frame.index % 5, "TUR", "ALB"), OTHER=1.5)


@pytest.fixture(scope="module")
def complete(students):
    return students.query("CNT == 'TUR'")[design.ITEMS].dropna().astype(int)


@pytest.fixture(scope="module")
def files(students, tmp_path_factory):
    folder = tmp_path_factory.mktemp("oecd")
    ranges = {item: [{"lo": 95, "hi": 99}] for item in design.ITEMS}
    pyreadstat.write_sav(students.fillna(99), folder / "students.sav", missing_ranges=ranges)
    students.fillna(95).to_csv(folder / "extract.csv")
    with zipfile.ZipFile(folder / "SPSS_STU_QQQ.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(folder / "students.sav", "STU/CY07_MSU_STU_QQQ.sav")
    return folder


@pytest.fixture
def server(files):
    """Serve the files on loopback, and list the requests."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *details):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=files)) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}", requests
        http.shutdown()


@pytest.mark.parametrize("name", ["SPSS_STU_QQQ.zip", "students.sav", "extract.csv"])
def test_each_kind_of_source_gives_the_complete_rows(files, complete, tmp_path, name):
    extract(files / name, tmp_path / ANSWERS)
    assert_array_equal(pd.read_parquet(tmp_path / ANSWERS), complete)
    assert [path.name for path in tmp_path.iterdir()] == [ANSWERS]


def test_an_extract_without_enough_rows_is_refused(students, tmp_path):
    students.assign(CNT="ALB").to_csv(tmp_path / "few.csv")
    with pytest.raises(aqcfa.DataError, match="0 complete rows with CNT = TUR"):
        extract(tmp_path / "few.csv", tmp_path / ANSWERS)


def test_the_default_target_never_downloads(tmp_path):
    assert "pisa_answers" not in run(tmp_path, "--dry-run", "--forceall")


def test_the_application_from_download_to_tables(server, complete, tmp_path):
    address, requests = server
    config = ["--config", f"pisa_url={address}/SPSS_STU_QQQ.zip", "pisa_draws=2"]
    printed = run(tmp_path, "empirical", *config)
    assert "100%|" in printed
    assert "Simulating" not in printed
    page = (tmp_path / "results/report.html").read_text()
    assert "The simulation has not been run" in page
    assert "Table 9" in page
    run(tmp_path, "--force", "pisa_answers", *config)
    other_seed = ["empirical", "--dry-run", *config, "seed=1"]
    assert "it has seed 2026, and this run has 1" in run(tmp_path, *other_seed, succeeds=False)
    assert "pisa_draw " in run(tmp_path, *other_seed, "replace=true")
    other_url = ["empirical", "--dry-run", "--config", f"pisa_url={address}/b.zip", "pisa_draws=2"]
    assert "pisa_url" in run(tmp_path, *other_url, succeeds=False)
    jobs = run(tmp_path, *other_url, "replace=true").rpartition("Job stats")[2].split()
    counts = [jobs[jobs.index(rule) + 1] for rule in ("pisa_answers", "pisa_draw", "pisa_whole")]
    assert counts == ["1", "2", "16"]
    assert requests == ["/SPSS_STU_QQQ.zip"]

    tables = tmp_path / "results/tables"
    fits = pd.read_csv(tables / "empirical_fit.csv")
    assert " ".join(fits).startswith("factors categories n link quadrature status loglik aic bic")
    assert len(fits.drop_duplicates(list(fits)[:5])) == len(fits) == 96
    sample = draw_samples(complete, 2026, 1)[1]
    assert sample.index.is_unique
    recoded = sample.replace({2: 1, 3: 2, 4: 3, 5: 3})
    fit = aqcfa.fit(design.model(2), recoded, link="loglog", quadrature=8)
    row = fits.set_index(list(fits)[:5]).loc[2, 3, 500, "loglog", 8]
    assert_allclose([row.loglik, row.aic, row.bic], [fit.loglik, fit.aic, fit.bic])

    sums = recoded.filter(like="ST216").sum(axis=1)
    described = pd.read_csv(tables / "empirical_descriptives.csv", index_col=[0, 1, 2])
    assert_allclose(
        described.loc[(3, 500, "ST216"), ["mean", "sd", "skewness", "kurtosis"]],
        [sums.mean(), sums.std(), stats.skew(sums, bias=False), stats.kurtosis(sums, bias=False)],
    )
    draws = pd.read_csv(tables / "empirical_draws.csv").query("status == 'converged'")
    cell = ["factors", "categories", "n", "quadrature"]
    winners = (
        draws.sort_values("aic").drop_duplicates([*cell, "draw"]).value_counts([*cell, "link"])
    )
    shares = pd.read_csv(tables / "empirical_wins.csv").set_index([*cell, "link"])
    assert_allclose(
        shares.proportion * shares.compared, winners.reindex(shares.index, fill_value=0)
    )
    whole = pd.read_csv(tables / "empirical_whole.csv")
    assert (set(whole.n), set(whole.settled), len(whole)) == ({len(complete)}, {True}, 16)

    (two,) = wide_tables(tables / "wide/pisa_fit_f2.md")
    shown = two.set_index(["Cat.", "N", "Criterion"])["Q = 8 loglog"]["3", "500", "AIC"]
    assert shown.strip("*") == f"{fit.aic:,.1f}"
    verdicts = pd.read_csv(tables / "claims.csv").groupby("claim").verdict.first()
    assert list(verdicts.index[verdicts != "not covered by this design"]) == [
        14,
        15,
        16,
        20,
        21,
        22,
    ]

    # A study in the same folder joins that report, and leaves even outdated PISA results alone.
    tiny = ["factors=2", "correlations=0.4", "categories=3", "distributions=normal"]
    tiny += ["sample_sizes=200", "links=logit", "quadrature=2", "replications=2", "seed=1"]
    assert "pisa_" not in run(tmp_path, *config, *tiny).partition("Job stats")[2]
    page = (tmp_path / "results/report.html").read_text()
    assert "All 2 fits converged" in page
    assert "Table 9" in page
