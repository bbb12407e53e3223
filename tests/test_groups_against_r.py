"""Groups, covariates and designs, against stored results of lavaan, mirt and survey."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from test_lavaan import ESTIMATES, STATISTICS
from test_references import OUTSIDE, STORED, needs_outside_data

import aqcfa
from aqcfa.estimation.groups import unit_totals

FROM_R = json.loads((STORED / "groups.json").read_text())
DATA = pd.read_csv(STORED / "groups.csv")


@cache
def fit_case(name):
    options = {key.replace(".", "_"): v for key, v in FROM_R["lavaan"][name]["options"].items()}
    options["weights"] = options.pop("sampling_weights", None)
    ignored = ("ordered", "meanstructure", "sampling_weights")
    options = {key: value for key, value in options.items() if not key.startswith(ignored)}
    return aqcfa.fit(options.pop("model"), DATA, **options)


def by_row(fit):
    """Index the rows as lavaan does, which numbers the groups and each item's thresholds."""
    keys = [(p.lhs, p.op, p.rhs, p.group + 1) for p in fit.model.parameters]
    keys += [(defined.name, ":=", "", 0) for defined in fit.model.definitions]
    return fit.parameters.set_axis(pd.MultiIndex.from_tuples(keys))


@pytest.mark.parametrize("name", FROM_R["lavaan"])
def test_estimates_and_errors_are_lavaans(name):
    fit, theirs = fit_case(name), pd.DataFrame(FROM_R["lavaan"][name]["parameters"])
    assert fit.status == "converged"
    theirs = theirs.assign(group=theirs.get("group", 1), rhs=theirs.rhs.mask(theirs.op == ":=", ""))
    ours, theirs = by_row(fit), theirs.set_index(["lhs", "op", "rhs", "group"])
    assert set(theirs.index[theirs.se > 0]) <= set(ours.index)
    theirs = theirs.loc[ours.index]
    for column in ("est", "std"):
        assert_allclose(ours[column], theirs[column], rtol=0, atol=ESTIMATES)
    for column in ("se", "std_se"):
        assert_allclose(ours[column], theirs[column], rtol=STATISTICS, atol=1e-6)


@pytest.mark.parametrize("name", FROM_R["lavaan"])
def test_measures_and_modification_indices_are_lavaans(name):
    fit, theirs = fit_case(name), FROM_R["lavaan"][name]
    expected = {"ntotal": fit.n, "agfi": theirs["measures"]["agfi_lisrel"]} | theirs["measures"]
    ours = {key: v for key, v in fit.measures.items() if not (fit.design and key in ("aic", "bic"))}
    # An index near 1 is judged by its distance from 1.
    origins = {key: 1 if "fi" in key or "tli" in key else 0 for key in ours}
    wanted = {
        key: (np.nan if expected[key] is None else expected[key]) - origins[key] for key in ours
    }
    assert {key: ours[key] - origins[key] for key in ours} == pytest.approx(
        wanted, STATISTICS, 1e-6, True
    )
    indices = fit.modification_indices()
    for row in theirs["indices"]:
        found = indices[(indices.lhs == row["lhs"]) & (indices.rhs == row["rhs"])]
        if fit.model.groups:
            found = found[found.group == fit.model.groups[row["group"] - 1]]
        # Where freeing a parameter would leave the model unidentified, lavaan's index can be wild.
        if row["op"] in ("=~", "~~") and row["mi"] < 2 * ours["chisq"]:
            assert_allclose(found[["mi", "epc"]], [[row["mi"], row["epc"]]], rtol=STATISTICS)


@pytest.mark.parametrize("theirs", FROM_R["differences"], ids=lambda case: case["fits"][1])
def test_difference_tests_are_lavaans(theirs):
    test = aqcfa.likelihood_ratio_test(*map(fit_case, theirs["fits"]))
    assert (test.chisq, test.df) == pytest.approx((theirs["chisq"], theirs["df"]), STATISTICS)


@pytest.mark.parametrize(
    ("name", "design"),
    [
        ("both", {"cluster": "school", "strata": "lonely"}),
        ("cluster", {"cluster": "school"}),
        ("strata", {"strata": "stratum"}),
    ],
)
def test_the_variance_of_totals_is_surveys(name, design):
    data = DATA.assign(lonely=DATA.stratum.mask(DATA.school == 1, 7))
    sample = aqcfa.fit("F =~ x1 + x2 + x3", data, estimator="ml", weights="w", **design).responses
    (totals,) = unit_totals(sample, lambda group: sample.centred("")[:, :2])
    assert_allclose((totals[0].T @ totals[0]).ravel(), FROM_R["survey"][name], rtol=1e-6)


def test_weights_count_as_repeated_rows_in_the_weight_matrix():
    fit = aqcfa.fit(
        FROM_R["lavaan"]["weights"]["options"]["model"], DATA, estimator="dwls", weights="w"
    )
    ours = {"".join(key[:3]): est for key, est in by_row(fit).est.items()}
    assert {name: ours[name] for name in FROM_R["repeated"]} == pytest.approx(
        FROM_R["repeated"], abs=ESTIMATES
    )


ONE = "F =~ m1 + m2 + m3 + m4"
BY_MIRT = {
    "configural": {},
    "metric": {"group_equal": "loadings"},
    "scalar": {"group_equal": "loadings,thresholds"},
    "weights": {"group_equal": "loadings,thresholds", "weights": "w"},
}


def as_ours(row):
    """Return our row and value for one of mirt's, whose intercepts are thresholds negated."""
    group = "abc".find(row["group"]) + 1 or 1
    if row["item"] == "BETA":
        track = row["name"].partition("track")[2]
        return ("F", "~", f"track[{track}]" if track else "centred", 1), row["value"]
    if row["name"][0] == "d":
        return (row["item"], "|", f"t{row['name'][1:] or 1}", group), -row["value"]
    names = {"a1": ("F", "=~", row["item"]), "MEAN_1": ("F", "~1", ""), "COV_11": ("F", "~~", "F")}
    return (*names[row["name"]], group), row["value"]


@pytest.mark.parametrize("name", FROM_R["mirt"])
def test_fits_are_mirts(name):
    theirs = FROM_R["mirt"][name]
    if name == "regression":
        data = DATA.assign(centred=DATA.age - 15)
        fit = aqcfa.fit(f"{ONE}; F ~ centred + track", data, link="logit", quadrature=41)
    else:
        options = {"group": "g", "group_label": "a,b,c", "quadrature": 41} | BY_MIRT[name]
        fit = aqcfa.fit(ONE, DATA, link="logit", **options)
    assert (fit.status, len(fit.estimates)) == ("converged", theirs["count"])
    assert fit.loglik == pytest.approx(theirs["loglik"], abs=1e-3)
    keys, values = zip(*map(as_ours, theirs["parameters"]), strict=True)
    ours = by_row(fit).loc[list(keys)]
    assert_allclose(ours.est, values, atol=ESTIMATES)
    if theirs["errors"]:
        distinct = ours[(ours.label == "") | ~ours.label.duplicated()]
        assert_allclose(distinct.se, list(theirs["errors"].values()), rtol=STATISTICS)


@needs_outside_data
def test_flexmirts_bifactor_model_of_two_groups():
    data = pd.read_csv(OUTSIDE / "two_group_bifactor.csv")
    group, *items = data.columns
    lines = [f"S{k} =~ {' + '.join(items[4 * k : 4 * k + 4])}" for k in range(4)]
    fit = aqcfa.fit(
        "\n".join([f"G =~ {' + '.join(items)}", *lines]),
        data,
        link="logit",
        orthogonal=True,
        missing=-1,
        group=group,
        group_label=data[group].unique()[::-1],
        group_equal=["loadings", "thresholds"],
    )
    assert (fit.status, len(fit.estimates)) == ("converged", 56)
    assert fit.deviance == pytest.approx(29995.295, abs=0.1)
    keys = [
        ("G", "=~", items[0], 1),
        ("S0", "=~", items[0], 1),
        ("G", "~1", "", 2),
        ("G", "~~", "G", 2),
    ]
    assert_allclose(by_row(fit).est[keys], [0.993, 0.647, 0.823, 0.826], atol=0.01)


@needs_outside_data
def test_mpluss_regression_of_a_factor():
    data = pd.read_csv(OUTSIDE / "mplus_mimic.csv")
    items = " + ".join(f"BIN_{k}" for k in range(1, 13))
    fit = aqcfa.fit(f"F =~ {items}; F ~ AGE + GENDER + STUDY", data, link="logit")
    assert (fit.status, len(fit.estimates)) == ("converged", 27)
    # Mplus integrated by Monte Carlo, so its estimates are a little short of the maximum.
    assert -2924.765 < fit.loglik < -2924.7
    keys = [("F", "=~", "BIN_1", 1), ("BIN_1", "|", "t1", 1)]
    ours = by_row(fit).loc[keys + [("F", "~", name, 1) for name in ("AGE", "GENDER", "STUDY")]]
    assert_allclose(ours.est, [0.811, 0.556, 0.507, -0.063, 0.829], atol=0.01)
    assert_allclose(ours.se, [0.114, 0.110, 0.048, 0.058, 0.075], atol=0.002)
