"""Each column is encoded by its role, and what is ambiguous or undeclared is refused."""

import re
import shlex
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import aqcfa
from aqcfa import DataError
from aqcfa.data.auxiliary import Roles
from aqcfa.data.declarations import Declaration
from aqcfa.data.files import read_columns
from aqcfa.data.frames import responses_from_frame
from aqcfa.data.missing_codes import find_distant_codes, is_nonresponse

FAULTS = Path(__file__).parent / "faults"
CLEAN = pd.read_csv(FAULTS / "clean.csv")
ITEMS = ["y1", "y2", "y3", "y4", "y5"]
MODEL = "F =~ y1 + y2 + y3 + y4 + y5"
FOUR_ITEMS = "F =~ y1 + y2 + y3 + y4"
SIX_ITEMS = f"{MODEL} + y6"
AGREEMENT = ["strongly disagree", "disagree", "agree", "strongly agree"]


def get_slopes(fit, column="std"):
    return fit.parameters.query("op == '~'").set_index("rhs")[column]


def get_loadings(fit):
    return fit.parameters.query("op == '=~'")["std"]


def get_message(model, data, **options):
    with pytest.raises(DataError) as refusal:
        aqcfa.fit(model, data, **options)
    return str(refusal.value)


def get_advised_missing(message):
    (option,) = shlex.split(re.search(r"\(--missing=(.*?)\)\. ", message)[1])
    return option


def encode_covariate(data, **options):
    """Return each row's regressors for the column x."""
    frame = data if isinstance(data, pd.DataFrame) else read_columns(data, [*ITEMS, "x"])
    responses = responses_from_frame(frame, ITEMS, roles=Roles(covariates=["x"]), **options)
    return responses.covariates[responses.person_lines].squeeze()


def write_column(directory, cells, separator=","):
    path = directory / "data.csv"
    CLEAN.assign(x=np.resize(cells, len(CLEAN))).to_csv(path, sep=separator, index=False)
    return path


def test_thousands_separators_give_the_clean_files_slope_and_weights():
    path = FAULTS / "thousands_separator.csv"
    slopes = get_slopes(aqcfa.fit(f"{MODEL}; F ~ income", path))
    assert slopes["income"] == pytest.approx(0.295, abs=5e-4)
    assert round(aqcfa.fit(MODEL, path, weights="weight").design.effective_n) == 209


@pytest.mark.parametrize(
    ("cells", "separator", "expected"),
    [
        (["1,268", "950", "820", "640"], ",", [1268, 950, 820, 640]),
        (["1.268", "950", "820", "640"], ";", [1268, 950, 820, 640]),
        (["1.268", "950", "820", "640"], ",", [1268, 950, 820, 640]),
        (["12.345", "990.000", "950", "820", "640"], ",", [12345, 990000, 950, 820, 640]),
        (["3.125", "5", "6", "7"], ",", [3.125, 5, 6, 7]),
        (["1,268", "2,000,500"], ",", [1268, 2000500]),
        (["1,268.5", "3,000"], ",", [1268.5, 3000]),
        (["1.268,5", "3.000"], ";", [1268.5, 3000]),
        (["1\u00a0268,5", "2 000"], ";", [1268.5, 2000]),
        (["1'268.5", "2'000"], ";", [1268.5, 2000]),
        (["1,23,456", "12,500"], ",", [123456, 12500]),
        (["1,268", "0,953"], ",", [1.268, 0.953]),
        (["1,268", "2,5", "3"], "\t", [1.268, 2.5, 3]),
        (["1,268", "2,345"], ";", [1.268, 2.345]),
        (["1.268", "2.345", "0", "2"], ",", [1.268, 2.345, 0, 2]),
        (["−1,5", "1e2"], ";", [-1.5, 100]),
    ],
)
def test_a_number_format_is_decided_for_the_whole_column(tmp_path, cells, separator, expected):
    values = encode_covariate(write_column(tmp_path, cells, separator))
    assert_array_equal(values[: len(cells)], expected)


@pytest.mark.parametrize(
    ("cells", "separator", "cause"),
    [
        (["1,268", "2,345"], ",", "do not show whether ','"),
        (["1,268", "2,345"], "\t", "do not show whether ','"),
        (["1.268", "2.345"], ";", r"do not show whether '\.'"),
        (["1.268", "2.345", "950"], ",", r"do not show whether '\.'"),
        (["12.345", "990.001", "950", "820", "640"], ",", "do not show whether"),
        (["2.500", "3", "4", "5"], ",", "do not show whether"),
        (["1,268", "2.345"], ",", "do not show whether"),
        (["1,5", "2.5"], ";", "mixes two number formats: '2.5' .* '1,5'"),
    ],
)
def test_an_ambiguous_number_format_is_refused(tmp_path, cells, separator, cause):
    with pytest.raises(DataError, match=cause):
        encode_covariate(write_column(tmp_path, cells, separator))


@pytest.mark.parametrize("seed", range(20))
def test_formatted_numbers_are_read_exactly_or_refused(tmp_path, seed):
    generator = np.random.default_rng(seed)
    decimals = int(generator.choice([0, 0, 2, 3]))
    numbers = generator.lognormal(generator.uniform(0, 12), 1, len(CLEAN)).round(decimals)
    cells = [f"{number:,.{decimals}f}" for number in numbers]
    if is_european := seed % 2:
        cells = [cell.translate(str.maketrans(".,", ",.")) for cell in cells]
    path = write_column(tmp_path, cells, ";" if is_european else ",")
    if (
        decimals == 0
        and len(set(numbers[(numbers >= 100) & (numbers < 1000)])) < 3
        and numbers.max() < 1e6
    ):
        with pytest.raises(DataError, match="do not show whether"):
            encode_covariate(path, missing="x=")
    else:
        assert_array_equal(encode_covariate(path, missing="x="), numbers)


def test_a_missing_code_does_not_decide_the_number_format(tmp_path):
    path = write_column(tmp_path, ["1.268", "2.345", "997", "998", "999"])
    assert set(encode_covariate(path, missing="x=997-999")) == {1.268, 2.345}


def test_the_saved_number_format_decides_a_single_new_row(tmp_path):
    path = FAULTS / "thousands_separator.csv"
    fit = aqcfa.fit(f"{MODEL}; F ~ income", path)
    fit.save(tmp_path / "fit.json")
    (tmp_path / "row.csv").write_text("\n".join(path.read_text().splitlines()[:2]))
    scores = aqcfa.load(tmp_path / "fit.json").scores(tmp_path / "row.csv")
    assert_allclose(scores, fit.scores()[:1], atol=1e-3)


def test_identifiers_are_text():
    path = FAULTS / "cluster_dotted_id.csv"
    assert aqcfa.fit(MODEL, path, cluster="classroom").design.stratum_sizes.sum() == 80
    assert "1.1 and 1.10 merge" in get_message(MODEL, pd.read_csv(path), cluster="classroom")


@pytest.mark.parametrize(
    ("identifiers", "expected"),
    [
        ([f"{k:0{width}}" for k in range(1, 5) for width in (1, 2)], 8),
        ([2**60 + k for k in range(6)], 6),
        ([str(10**20 + k) for k in range(6)], 6),
        ([*"123456", "1.0", "2.0"], 6),
        ([1 + k / 100 for k in range(1, 13)], 12),
        ([2.0**60 + 1024 * k for k in range(6)], "lose the digits"),
        ([f"1.2345{k}E+11" for k in range(6)], "scientific notation"),
        ([*range(1, 20), -99], "x has -99"),
    ],
)
def test_clusters_are_counted_or_refused(identifiers, expected):
    frame = CLEAN.assign(x=np.resize(identifiers, len(CLEAN)))
    if isinstance(expected, str):
        assert expected in get_message(MODEL, frame, cluster="x")
    else:
        responses = responses_from_frame(frame, ITEMS, roles=Roles(design={"cluster": "x"}))
        assert responses.people.design.stratum_sizes.sum() == expected


def test_a_missing_code_is_no_group():
    path = FAULTS / "group_missing_code.csv"
    message = get_message(MODEL, path, group="sex", missing=9)
    assert "sex has 9" in message
    declared = aqcfa.fit(MODEL, path, group="sex", missing=get_advised_missing(message))
    assert (declared.model.groups, declared.n) == (("1", "2"), 220)
    assert len(aqcfa.fit(MODEL, path, group="sex", missing="9,sex=").model.groups) == 3


@pytest.mark.parametrize("missing", [None, 999, "999,weight=999"])
def test_a_missing_code_is_no_weight(missing):
    message = get_message(
        MODEL, FAULTS / "weight_missing_code.csv", weights="weight", missing=missing
    )
    assert re.search("weight (has|is) 999", message)


def test_an_items_missing_code_may_be_a_cluster_among_others():
    frame = CLEAN.assign(school=np.arange(len(CLEAN)) % 30)
    assert aqcfa.fit(MODEL, frame, cluster="school", missing=9).design.stratum_sizes.sum() == 30


def test_a_missing_code_is_no_covariate_and_the_summary_gives_the_range():
    model = f"{MODEL}; F ~ income"
    path = FAULTS / "covariate_missing_code.csv"
    missing = get_advised_missing(get_message(model, path))
    assert missing == "income=-9999"
    fit = aqcfa.fit(model, path, missing=missing)
    assert get_slopes(fit)["income"] == pytest.approx(0.311, abs=5e-4)
    assert re.search(r"income +350 to 2080", fit.summary())
    with pytest.raises(DataError, match="income has -999"):
        fit.scores(CLEAN[:1].assign(income=-999))


@pytest.mark.parametrize(
    ("valid", "codes", "is_refused"),
    [
        (range(18, 71), [99, 99], True),
        (range(18, 71), [999], True),
        (range(18, 31), [99], True),
        (range(300, 3500, 7), [-999], True),
        (range(0, 60), [-1, -2], True),
        (range(1, 6), [8] * 4 + [9], True),
        (range(0, 11), [77, 88], True),
        (range(18, 71), [99], False),
        (range(40, 94), [96, 97, 98, 99], False),
        (range(1, 99), [99] * 30, False),
        (range(1, 7), [7, 8, 9] * 20, False),
        (range(0, 13), [-1, -2, -3] * 20, False),
        ([0, 1], [-1] * 50, False),
        ([1], [-1] * 50, False),
        ([3, 6], [9] * 50, False),
        ([0, 1, 2, 4], [8] * 50, False),
    ],
)
def test_customary_codes_are_suspect_only_apart_from_the_rest(valid, codes, is_refused):
    found = find_distant_codes(np.array([*valid] * 5 + codes, float))
    assert found == (sorted(set(codes)) if is_refused else [])


def test_a_labelled_nominal_covariate_gets_dummies(tmp_path):
    path = FAULTS / "labelled_columns.sav"
    fit = aqcfa.fit(f"{MODEL}; F ~ region", path)
    expected = {"region[east]": 0.79, "region[south]": 0.96, "region[west]": 0.11}
    assert get_slopes(fit, "est").to_dict() == pytest.approx(expected, abs=0.005)
    frame, metadata = pyreadstat.read_sav(path)
    labels = metadata.variable_value_labels
    options = {"variable_value_labels": labels, "variable_measure": {"region": "ordinal"}}
    pyreadstat.write_sav(frame, tmp_path / "ordinal.sav", **options)
    ordinal = aqcfa.fit(f"{MODEL}; F ~ region", tmp_path / "ordinal.sav")
    assert ordinal.model.covariates == ("region",)
    listed = aqcfa.fit(f"{MODEL}; F ~ region", frame, levels={"region": [4, 1, 2, 3]})
    assert listed.model.covariates == ("region[1]", "region[2]", "region[3]")
    assert listed.loglik == pytest.approx(fit.loglik, abs=1e-3)


@pytest.mark.parametrize("group_label", ["female,male", "2,1", [2.0, "Male"]])
def test_groups_are_selected_and_shown_by_value_label(group_label):
    fit = aqcfa.fit(MODEL, FAULTS / "labelled_columns.sav", group="sex", group_label=group_label)
    assert fit.model.groups == ("female", "male")


def test_a_saved_fit_scores_codes_labels_and_recoded_labels_alike(tmp_path):
    path = FAULTS / "labelled_columns.sav"
    fit = aqcfa.fit(f"{MODEL}; F ~ region", path, group="sex", group_equal="loadings,thresholds")
    fit.save(tmp_path / "fit.json")
    codes, metadata = pyreadstat.read_sav(path)
    labels = metadata.variable_value_labels | {"sex": {1: "female", 2: "male"}}
    recoded = tmp_path / "recoded.sav"
    pyreadstat.write_sav(codes.assign(sex=3 - codes.sex), recoded, variable_value_labels=labels)
    for rows in (path, codes, pd.read_spss(path), recoded):
        assert_allclose(aqcfa.load(tmp_path / "fit.json").scores(rows), fit.scores(), atol=2e-3)


def test_a_group_may_be_named_na():
    path = FAULTS / "group_named_na.csv"

    def get_groups(**options):
        return aqcfa.fit(MODEL, path, group="market", **options).model.groups

    assert get_groups(group_label="EU,NA") == ("EU", "NA")
    assert get_groups(missing="market=") == ("EU", "NA", "AS")
    assert get_groups(missing="market=NA") == ("EU", "AS")
    assert "market has NA" in get_message(MODEL, path, group="market")
    from_r = CLEAN.assign(sex=np.resize(["F", "M", "NA"], len(CLEAN)))
    assert aqcfa.fit(MODEL, from_r, group="sex").model.groups == ("F", "M")
    logical = CLEAN.assign(x=np.resize(["TRUE", "FALSE", "NA"], len(CLEAN)))
    assert len(encode_covariate(logical)) == 160


def test_dk_among_countries_is_denmark():
    frame = CLEAN.assign(country=np.resize(["DE", "DK", "SE"], len(CLEAN)))
    assert aqcfa.fit(MODEL, frame, group="country").model.groups == ("DE", "DK", "SE")
    assert "country has DK" in get_message(MODEL, frame, group="country", missing="DK")
    assert aqcfa.fit(MODEL, frame, group="country", missing="DK,country=").n == len(CLEAN)


def test_accepting_a_suspect_keeps_the_declared_codes():
    ages = np.r_[[999] * 4, [99] * 3, np.resize(np.arange(18, 70), len(CLEAN) - 7)]
    message = get_message(f"{MODEL}; F ~ x", CLEAN.assign(x=ages), missing="x=999")
    assert message.endswith("(--missing=x=999,x=).")
    assert_array_equal(encode_covariate(CLEAN.assign(x=ages), missing="x=999,x="), ages[4:])


def test_a_categorical_of_numbers_with_one_label_is_no_factor():
    ages = pd.Series(np.resize(np.arange(20, 41), len(CLEAN)), dtype=object)
    frame = CLEAN.assign(x=pd.Categorical(ages.replace(40, "Refused"), [*range(20, 40), "Refused"]))
    assert_array_equal(encode_covariate(frame, missing="x=Refused"), ages[ages < 40].astype(float))


def test_a_covariates_listed_level_need_not_occur():
    frame = CLEAN.assign(x=np.resize(["a", "b"], len(CLEAN)))
    assert_array_equal(encode_covariate(frame, levels="x=b,c,a")[:2], [1, 0])


@pytest.mark.parametrize("estimator", ["aq", "ml"])
def test_new_rows_with_other_codes_are_scored_by_label_or_refused(tmp_path, estimator):
    def write_labelled(name, frame, labels):
        path = tmp_path / f"{name}.sav"
        pyreadstat.write_sav(frame, path, variable_value_labels=dict.fromkeys(ITEMS, labels))
        return path

    labels = dict(enumerate(AGREEMENT, 1))
    fit = aqcfa.fit(MODEL, write_labelled("fitted", CLEAN, labels), estimator=estimator)
    reversed_labels = dict(enumerate(AGREEMENT[::-1], 1))
    recoded = write_labelled("recoded", 5 - CLEAN[ITEMS], reversed_labels)
    assert_allclose(fit.scores(recoded), fit.scores(), atol=2e-3)
    for other_labels in {1: AGREEMENT[3], 4: AGREEMENT[0]}, dict(enumerate("wxyz", 1)):
        with pytest.raises(DataError, match="had other value labels"):
            fit.scores(write_labelled("other", 5 - CLEAN[ITEMS], other_labels))


def test_a_fit_scores_the_labels_and_booleans_that_it_accepted(tmp_path):
    frame = CLEAN.assign(x=np.arange(len(CLEAN)) % 7, b=CLEAN.sex == 1)
    path = tmp_path / "data.sav"
    pyreadstat.write_sav(frame, path, variable_value_labels={"x": {0: "Not applicable"}})
    fit = aqcfa.fit(f"{MODEL}; F ~ x", path, missing="x=")
    assert_allclose(fit.scores(path), fit.scores(), atol=2e-3)
    fit = aqcfa.fit(f"{MODEL}; F ~ b", frame)
    assert_allclose(fit.scores(path), fit.scores(), atol=2e-3)


def test_an_r_factor_with_an_na_level_and_a_scaled_column():
    """R made the file by `d$area <- addNA(factor(c("a", "b", NA))); d$z <- scale(1:3)`."""
    frame = read_columns(FAULTS / "na_level.rds", ["area", "z"])
    assert frame["area"].isna().tolist() == [False, False, True]
    assert frame["z"].tolist() == [-1, 0, 1]


def test_an_unordered_r_factor_with_a_label_needs_its_levels():
    path = FAULTS / "labelled_factor.rds"
    assert "order of text is unknown" in get_message(FOUR_ITEMS, path)
    fit = aqcfa.fit(FOUR_ITEMS, path, levels="never,rarely,often,always")
    assert get_loadings(fit)[0] == pytest.approx(0.70, abs=0.005)


def test_worded_levels_for_an_item_of_bare_numbers_are_refused():
    assert "lists words for y1" in get_message(MODEL, CLEAN, levels={"y1": AGREEMENT})


@pytest.mark.parametrize("estimator", ["aq", "ml"])
def test_a_nonresponse_is_refused_in_a_categorical_as_in_its_file(estimator):
    path = FAULTS / "refused_category.dta"
    frame = pd.read_stata(path)
    fits = []
    for data, expected in (path, "9"), (frame, "Refused"):
        missing = get_advised_missing(get_message(SIX_ITEMS, data, estimator=estimator))
        assert missing == expected
        fits.append(aqcfa.fit(SIX_ITEMS, data, missing=missing, estimator=estimator))
    fits.append(aqcfa.fit(SIX_ITEMS, path, missing="refused", estimator=estimator))
    assert_allclose([fit.loglik for fit in fits], fits[0].loglik, atol=1e-6)
    for fit in fits:
        assert_allclose(fit.scores(frame[:20]), fit.scores()[:20], atol=1e-3)
    if estimator == "aq":
        assert get_loadings(fits[1]).mean() == pytest.approx(0.696, abs=5e-4)


def test_a_nonresponse_between_categories_is_the_only_code_that_the_advice_drops():
    path = FAULTS / "alphabetical_codes.dta"
    assert get_advised_missing(get_message(FOUR_ITEMS, path)) == "2"
    assert get_advised_missing(get_message(FOUR_ITEMS, pd.read_stata(path))) == "don't know"
    fit = aqcfa.fit(FOUR_ITEMS, path, missing="don't know", levels="rarely,often,always")
    assert fit.responses.categories[0] == ("rarely", "often", "always")
    assert fit.loglik == pytest.approx(aqcfa.fit(FOUR_ITEMS, path, missing=2).loglik, abs=1e-6)
    kept = aqcfa.fit(FOUR_ITEMS, path, levels="rarely,don't know,often,always")
    assert len(kept.responses.categories[0]) == 4


@pytest.mark.parametrize(
    ("labels", "is_refused"),
    [(AGREEMENT, True), (["never", "rarely", "sometimes", "usually"], False)],
)
def test_codes_in_alphabetical_order_are_refused_if_the_responses_contradict_it(
    tmp_path, labels, is_refused
):
    words = CLEAN[ITEMS].map(lambda code: labels[code - 1])
    words.astype(pd.CategoricalDtype(sorted(labels))).to_stata(path := tmp_path / "encoded.dta")
    expected = aqcfa.fit(MODEL, CLEAN).loglik
    for data in (path, pd.read_stata(path)):
        if is_refused:
            assert "in alphabetical order" in get_message(MODEL, data)
        fit = aqcfa.fit(MODEL, data, levels=labels if is_refused else None)
        assert fit.loglik == pytest.approx(expected, abs=1e-6)


def test_an_unlabelled_code_in_a_categorical_is_checked_as_in_a_file():
    frame = CLEAN[ITEMS].replace({1: "never", 4: "always"})
    frame[::20] = 99
    frame = frame.astype(pd.CategoricalDtype(["never", 2, 3, "always", 99], ordered=True))
    assert get_advised_missing(get_message(MODEL, frame)) == "99"


@pytest.mark.parametrize(
    "label",
    ["Refused", "9. Don\u2019t know", "DK/NA", "Don't know / Refused", "Prefer not to say",
     "Weiß nicht", "(-9) No answer", "Not applicable", "Refusal (volunteered)", "Valid Skip"],
)  # fmt: skip
def test_labels_of_nonresponse(label):
    assert is_nonresponse(label)


@pytest.mark.parametrize(
    "label",
    ["None", "Not at all", "Does not apply", "Neutral / don't know", "Not sure", "No", "", "3",
     "I don't know many people", "Missing teeth"],
)  # fmt: skip
def test_labels_of_responses(label):
    assert not is_nonresponse(label)


@pytest.mark.parametrize("role", [{"group": "sex"}, {"strata": "sex"}, {}], ids=str)
def test_a_labelled_nonresponse_counts_for_every_role(tmp_path, role):
    frame = CLEAN.assign(sex=CLEAN.sex.mask(CLEAN.index % 10 == 0, 3))
    labels = {"sex": {1: "male", 2: "female", 3: "No answer"}}
    pyreadstat.write_sav(frame, path := tmp_path / "data.sav", variable_value_labels=labels)
    model = MODEL if role else f"{MODEL}; F ~ sex"
    assert 'sex has 3 "No answer"' in get_message(model, path, **role)
    if "strata" not in role:
        assert aqcfa.fit(model, path, missing="no answer", **role).n == 216


def test_a_rare_zero_is_refused():
    path = FAULTS / "rare_zero.csv"
    assert get_advised_missing(get_message(SIX_ITEMS, path)) == "0"
    assert len(aqcfa.fit(SIX_ITEMS, path, missing=0).estimates) == 30


@pytest.mark.parametrize("seed", range(20))
def test_a_code_that_few_respondents_give_to_most_items_is_refused(seed):
    generator = np.random.default_rng(seed)
    latent = 0.7 * generator.normal(size=(600, 1)) + 0.714 * generator.normal(size=(600, 6))
    responses = 1 + np.searchsorted([-1.5, -0.5, 0.5, 1.5], latent)
    responses[(generator.random((600, 1)) < 0.08) & (generator.random((600, 6)) < 0.6)] = 6
    frame = pd.DataFrame(responses, columns=[*ITEMS, "y6"])
    assert get_advised_missing(get_message(SIX_ITEMS, frame)) == "6"


def test_all_findings_are_reported_at_once():
    frame = CLEAN.astype(object).assign(school=np.arange(len(CLEAN)) % 20)
    frame.loc[3, "y1"] = "often"
    frame.loc[4, "y2"] = 2.5
    frame.loc[5:9, "y3"] = 99
    frame["y4"] = 2
    frame.loc[10, "income"] = -9999
    frame.loc[11, "weight"] = -0.5
    frame.loc[12, "school"] = None
    frame.loc[13, "sex"] = "1."
    options = {"group": "sex", "weights": "weight", "cluster": "school"}
    message = get_message(f"{MODEL}; F ~ income", frame, **options)
    for finding in [
        "y1 is 'often' in data row 4",
        "y2 has the value 2.5",
        "y3 has 99",
        "y4 has 1 distinct",
        "income has -9999",
        "weight is -0.5 in data row 12",
        "school is blank in data row 13",
        "group '1.' of sex has only 1 row",
    ]:
        assert finding in message
    assert re.search("no column 'z1'.*no column 'z2'", get_message(f"{MODEL} + z1 + z2", CLEAN))


@pytest.mark.parametrize("row_count", [1, 3])
def test_a_mistyped_group_is_named_as_the_cause(row_count):
    frame = CLEAN.assign(area=CLEAN.sex.map({1: "urban", 2: "rural"}))
    frame.loc[7 : 6 + row_count, "area"] = "urban."
    message = get_message(f"{MODEL}; F ~ income", frame, group="area")
    assert re.search(r"'urban\.' of area has only .* data row 8\. Did you mean 'urban'", message)


def test_advice_is_parsed_as_the_declaration_that_it_was_made_from():
    declaration = Declaration(
        ["9", "a, b"],
        {"y1": ['say "no"', "-1"], "my age": [], "a,b": ["x, y"]},
        frozenset({"y1", "my age"}),
    )
    assert (
        Declaration.parse(declaration.format_option(), list(declaration.named), "") == declaration
    )


def test_a_workspace_that_cannot_be_read_says_to_save_the_data_frame_alone():
    message = get_message(FOUR_ITEMS, FAULTS / "workspace_function.RData")
    assert "functions and fitted models. Save the data frame alone" in message


def test_a_formula_without_a_stored_result_is_refused_in_the_models_columns(tmp_path):
    path = tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame({"note": ["=1+1"] * 5}).to_excel(writer, sheet_name="cover", startcol=1)
        CLEAN.to_excel(writer, sheet_name="data", index=False, startcol=1)
    book = openpyxl.load_workbook(path)
    book["data"]["B3"] = None
    book["data"]["H5"] = "=1+1"
    book.save(path)
    assert aqcfa.fit(MODEL, path).n == len(CLEAN)
    book["data"]["F5"] = "=5-B5"
    book.save(path)
    assert "cell F5" in get_message(MODEL, path)
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "empty.xlsx", "w") as target:
        for name in source.namelist():  # as Excel stores a formula whose result is ""
            target.writestr(name, source.read(name).replace(b'<c r="F5">', b'<c r="F5" t="str">'))
    assert aqcfa.fit(MODEL, tmp_path / "empty.xlsx").n == len(CLEAN)


@pytest.mark.parametrize("row", [0, 200])
@pytest.mark.parametrize("cell", ["x" * 140_000, "a, b " * 28_000], ids=["bare", "quoted"])
def test_a_very_long_cell_is_refused_by_its_length(tmp_path, row, cell):
    notes = ["ok"] * len(CLEAN)
    notes[row] = cell
    CLEAN.assign(note=notes).to_csv(tmp_path / "data.csv", index=False)
    assert f"line {row + 2} has over 131,072 characters" in get_message(
        MODEL, tmp_path / "data.csv"
    )
