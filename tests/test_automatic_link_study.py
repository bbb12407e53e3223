"""The link `auto` in a study, against the four links that the same study fits."""

import pandas as pd
import pytest
from examples import study, tabulate_in_process
from pandas.testing import assert_frame_equal

from aqcfa.study.report.sources import read_simulation
from aqcfa.study.report.tables.measures import tabulate_chosen_links

LINKS = ["probit", "logit", "loglog", "cloglog"]
DESIGN = {
    "factors": 2, "items_per_factor": {2: [3, 3]}, "correlations": 0.4, "categories": 5,
    "distributions": "normal", "sample_sizes": 200, "true_links": "logit", "quadrature": 3,
    "links": ["auto", *LINKS], "fitted_models": ["generating", "uncorrelated"], "claims": None,
    "replications": 6,
}  # fmt: skip
DATA_SET = ["condition", "replication"]


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    output = tmp_path_factory.mktemp("auto")
    tabulate_in_process(study(**DESIGN, output=str(output)))
    return output


@pytest.mark.parametrize("name", ["fits", "estimates"])
def test_each_fit_and_its_true_values_are_those_of_the_link_with_the_lowest_aic(output, name):
    fits = pd.read_parquet(output / "fits.parquet")
    is_automatic = fits.link == "auto"
    best = fits.loc[fits[~is_automatic].groupby(DATA_SET).aic.idxmin(), [*DATA_SET, "link"]]
    assert fits.chosen_link.notna().equals(is_automatic)
    assert fits.chosen_link[is_automatic].tolist() == (
        fits[is_automatic][DATA_SET].merge(best).link.tolist()
    )
    assert {"logit"} < set(best.link)
    rows = pd.read_parquet(output / f"{name}.parquet")
    expected, actual = (
        table.drop(columns=["link", "chosen_link", "seconds"], errors="ignore")
        .sort_values(DATA_SET, kind="stable")
        .reset_index(drop=True)
        for table in (rows.merge(best), rows[rows.link == "auto"])
    )
    assert_frame_equal(actual, expected)


def test_the_tables_count_the_choices_and_keep_auto_out_of_the_best_fit(output):
    chosen = pd.read_csv(output / "tables/chosen_links.csv")
    best = pd.read_csv(output / "tables/best_fit.csv")
    assert chosen.chosen_link.tolist() == best.link.tolist() == LINKS * 2
    assert chosen.proportion.tolist() == best.proportion.tolist()
    rows = tabulate_chosen_links(read_simulation(output, None)).rows
    assert [row.cells[0].text for row in rows] == [f"{p:.2f}" for p in chosen.proportion]


def test_auto_as_a_method_option_with_groups(tmp_path):
    config = {"populations": "config/populations/biased.txt", "categories": 3, "claims": None}
    config |= {"distributions": "normal", "sample_sizes": 200, "replications": 1, "quadrature": 3}
    config |= {"estimators": "chooser", "methods": {"chooser": {"estimator": "aq", "link": "auto"}}}
    tabulate_in_process(study(**config, output=str(tmp_path)))
    (fit,) = pd.read_parquet(tmp_path / "fits.parquet").itertuples()
    assert (fit.status, fit.link) == ("converged", "auto")
    thresholds = pd.read_parquet(tmp_path / "estimates.parquet").query("op == '|'")
    assert set(thresholds.true_std.notna()) == {fit.chosen_link == "probit"}
