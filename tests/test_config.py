"""The study's config: what it expands to, and the message for each mistake."""

import tomllib

import pytest
import yaml
from examples import ROOT, study
from snakemake.utils import update_config

from aqcfa.errors import ConfigError


def test_the_default_is_the_papers_study():
    default = study()
    assert (len(default.conditions), default.fits_per_replication) == (72, 72 * 8)
    assert default.blocks == {"00001-00100": range(1, 101)}
    condition = default.conditions["f3_r0.7_c5_negative_n200"]
    assert condition.population.probabilities == (0.013, 0.022, 0.04, 0.08, 0.845)
    assert tuple(map(max, condition.population.loadings)) == (0.6, 0.65, 0.7, 0.75) * 4 + (
        0.6,
        0.65,
    )
    assert condition.model.splitlines()[2] == "F3 =~ y14 + y15 + y16 + y17 + y18"


def test_values_as_the_command_line_hands_them_over():
    typed = study(
        factors=2, correlations=["0.40", 0.4, "-0.0"], categories=["3"], distributions="normal",
        sample_sizes="200,500", links="[probit, logit]", quadrature=5, output=2027,
    )  # fmt: skip
    assert list(typed.conditions) == [
        f"f2_r{r}_c3_normal_n{n}" for r in ("0.4", "0.0") for n in (200, 500)
    ]
    assert list(typed.methods["f2_r0.4_c3_normal_n200"]) == ["probit_q5", "logit_q5"]
    assert str(typed.output) == "2027"


def test_text_from_the_command_line_replaces_a_default():
    # Snakemake leaves the command line's key before the default's.
    typed = study(factors=2, items_per_factor={"2": ["3", "4"], 2: [10, 8]}, claims="null")
    assert len(typed.conditions["f2_r0.4_c3_normal_n200"].items) == 7
    assert typed.claims is None


def test_a_further_factor_shows_only_where_it_departs_from_the_paper():
    one = {"factors": 2, "correlations": 0.4, "categories": 3, "sample_sizes": 200}
    assert study(**one, loadings=[0.5]).design_factors[5:] == []
    crossed = study(
        **one, distributions="[normal, -1.50]", true_links=["probit", "logit"],
        loadings=[[0.6, 0.65, 0.7, 0.75], [0.4]], missing_rates=[0, 0.2],
        missing_mechanisms=["mar", "mcar"], only="*_skew-1.50_*_mar.2_*",
    )  # fmt: skip
    names = list(crossed.conditions)
    assert len(names) == 2 * 2 * 2 * 3
    assert names[0] == "f2_r0.4_c3_normal_n200"
    assert names[-1] == "f2_r0.4_c3_skew-1.5_l0.4_true-logit_mcar0.2_n200"
    assert len(crossed.selected) == 3
    further = ["loadings", "true_link", "missing_rate", "missing_mechanism"]
    assert crossed.design_factors[5:] == further
    assert crossed.data(names[0]).settings == study().data(names[0]).settings


@pytest.mark.parametrize(
    ("name", "conditions", "methods"),
    [
        ("rivals", 72, 504),
        ("points", 8, 16),
        ("skewness", 60, 240),
        ("true-links", 72, 288),
        ("flora-curran", 24, 48),
        ("hu-bentler", 12, 36),
        ("invariance", 16, 48),
    ],
)
def test_each_further_study_is_valid_and_has_its_own_folder(name, conditions, methods):
    config = study().config.model_dump()
    update_config(config, yaml.safe_load((ROOT / f"config/{name}.yaml").read_text()))
    plan = study(**config)
    assert (len(plan.conditions), plan.fits_per_replication) == (conditions, methods)
    assert plan.output.parts == ("results", name)


def test_the_last_block_may_be_short():
    blocks = study(replications=7, replications_per_job=3).blocks
    assert [list(block) for block in blocks.values()] == [[1, 2, 3], [4, 5, 6], [7]]


@pytest.mark.parametrize(
    ("only", "count"),
    [("[*_n200]", 24), (["f3_r.70_c5_positive_n200"], 1), (["f2_*", "*_c3_*"], 54), (None, 0)],
)
def test_only_takes_names_and_globs(only, count):
    assert len(study(only=only).selected) == count


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"replication": 5}, "replication: there is no such key. Did you mean 'replications'"),
        ({"replications": 0}, "replications: .* greater than or equal to 1"),
        ({"replications": "many"}, "replications: .* integer.*'many'"),
        ({"replications": True}, "replications: .* integer"),
        ({"seed": -1}, "seed: "),
        ({"correlations": [0.4, 1.2]}, r"correlations: .* less than 1 \(got 1.2\)"),
        ({"correlations": ["nan"]}, "correlations: "),
        ({"correlations": [-0.5]}, "correlations: 3 factors cannot all correlate at -0.5"),
        ({"links": ["probit", "cll"]}, "links: There is no link 'cll'"),
        ({"links": []}, "links: .* at least 1 item"),
        ({"quadrature": [200]}, "quadrature: 200 points on each of 3 factors"),
        ({"loadings": [0.6, 1]}, "loadings: .* less than 1"),
        ({"factors": [4]}, "items_per_factor.4: .* list of 4 item counts"),
        ({"factors": [1], "items_per_factor": {1: [2]}}, "items_per_factor.1: .* not identified"),
        ({"distributions": ["postive"]}, "distributions: .* Did you mean 'positive'"),
        ({"distributions": ["../up"]}, "distributions: "),
        ({"estimators": "mine.py"}, "estimators: name the function too, as in mine.py:fit"),
        ({"categories": [4]}, "answer_probabilities.normal.4: .* there are 0"),
        (
            {"answer_probabilities": {"normal": {3: [0.3, 0.3, 0.3]}}},
            "answer_probabilities.normal.3: the probabilities sum to 0.9, not to 1",
        ),
        (
            {"answer_probabilities": {"normal": {3: [0.5, 0.5]}}},
            "answer_probabilities.normal.3: 3 categories need 3 probabilities, and there are 2",
        ),
        ({"distributions": [11]}, "distributions: a skewness lies between"),
        ({"loadings": [[0.5], [0.6, 1]]}, "loadings: .* less than 1"),
        ({"estimators": ["gls"]}, "estimators: There is no estimator 'gls'"),
        ({"estimators": "gh", "quadrature": [1, 5]}, "quadrature: gh needs at least 2"),
        ({"most_nodes": 100}, "quadrature: with 3 factors, every order is past most_nodes"),
        ({"missing_rates": [20]}, "missing_rates: .* less than 1"),
        ({"missing_rates": [0.95]}, "missing_rates: under mar .* out of reach"),
        ({"trait_skewness": 5, "correlations": -0.4}, "trait_skewness: .* cannot have the corr"),
        ({"fitted_models": ["onefactor"]}, "fitted_models: .* Did you mean 'one_factor'"),
        (
            {"fitted_models": ["mine"], "models": {"mine": "F =~ y1 + y2 + y19"}},
            "fitted_models: mine, in f2.*: the population has no item y19",
        ),
        ({"quadrature": ["many"]}, "quadrature: an order is auto or"),
        ({"latent_shapes": [1.25]}, "latent_shapes: a shape is a pair, .* not 1.25"),
        ({"latent_shapes": [[2, 1]]}, "latent_shapes: .* above the squared skewness less 2"),
        ({"latent_shapes": [[2, 3]]}, r"latent_shapes: \[2, 3\] in f2.*: no independent"),
        ({"latent_shapes": [[2, 3]], "generators": "vale_maurelli"}, "latent_shapes: .* no cubic"),
        ({"latent_shapes": [[1, 3]], "true_links": "logit"}, "latent_shapes: .* no true link"),
        ({"models": {"mine": {"ad": "F1 ~~ 0*F2"}}}, "models.mine.ad: .* Did you mean 'add'"),
        (
            {"fitted_models": "mine", "models": {"mine": {"group_equal": "loadings"}}},
            "fitted_models: mine, .* needs a population with groups",
        ),
        (
            {"estimators": "mine", "methods": {"mine": {"estimator": "dwls", "se": "sandwich"}}},
            "methods.mine: The option se does not apply",
        ),
        ({"methods": {"dwls": {"estimator": "uls"}}}, "methods: dwls needs a name that no"),
        ({"estimators": "dwls.py:fit"}, "estimators: dwls.py:fit: the name 'dwls' is taken"),
        ({"populations": ["absent.json"]}, "populations: cannot read absent.json"),
        ({"populations": [str(ROOT / "LICENSE")]}, "populations: .* is not a fit"),
        ({"claims": "absent.yaml"}, "claims: cannot read absent.yaml"),
        ({"claims": "config/trial.yaml"}, "claims: in config/trial.yaml.* source: Field required"),
        ({"output": "a{b}"}, "output: .* braces"),
        ({"replications": 10**6}, "replications_per_job: .* 5,760,000 fitting jobs"),
        ({"only": ["f3_r0.7_c5_positive_n20"]}, "only: .* mean 'f3_r0.7_c5_positive_n200'"),
    ],
)
def test_a_mistake_gets_one_line_that_names_its_key(change, message):
    with pytest.raises(ConfigError, match=f"^The config is not valid. {message}") as caught:
        study(**change)
    assert "\n" not in str(caught.value)


def test_every_key_is_documented():
    manual = (ROOT / "config/README.md").read_text()
    assert [key for key in study().config.model_dump() if f"| `{key}` |" not in manual] == []


def test_conda_installs_what_pip_does():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    *from_conda, from_pip = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    assert set(project["dependencies"]) <= {
        name.replace("-base", "") for name in from_conda + from_pip["pip"]
    }
