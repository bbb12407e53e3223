"""Malformed or exploding YAML and JSON get a one-line error, and ordinary anchors work."""

import json
import subprocess
import sys

import pytest
from examples import AQCFA, ONE, ROOT, study
from typer.testing import CliRunner

import aqcfa
from aqcfa.cli import app
from aqcfa.errors import ConfigError
from aqcfa.study.design.documents import read_config, read_yaml


def nest_anchors(template, join_aliases):
    """Return nine anchors, each with nine aliases of the one before: 9**9 values."""
    levels = [template.format(join_aliases([f"*a{level}"] * 9)) for level in range(9)]
    anchors = [f"a{level}: &a{level} {value}" for level, value in enumerate(["{x: 1}", *levels])]
    return "{" + ", ".join(anchors) + "}"


def join_as_mapping(aliases):
    return ", ".join(f"k{index}: {alias}" for index, alias in enumerate(aliases))


NESTED_LISTS = nest_anchors("[{}]", ", ".join)
NESTED_MAPPINGS = nest_anchors("{{{}}}", join_as_mapping)
EXCESSIVE = {
    "lists": (NESTED_LISTS, "aliases expand"),
    "mappings": (NESTED_MAPPINGS, "aliases expand"),
    "merge keys": (nest_anchors("{{<<: [{}]}}", ", ".join), "aliases expand"),
    "long text": (f"[&a {'x' * 5000}{', *a' * 100}]", "aliases expand"),
    "cycle": ("&a {x: *a}", "an alias of itself"),
    "depth": ("[" * 100 + "]" * 100, "nested more than 32 deep"),
    "depth by alias": (f"[&a {'[' * 20}{']' * 20}, {'[' * 20}*a{']' * 20}]", "nested more than"),
}
MALFORMED = {
    "list": b"[1, 2]",
    "empty": b"",
    "truncated": b"title: [a, b",
    "binary": b"\xff\xfe\x00\xd8",
    "date": b"title: 2026-13-45",
    "tag": b"title: !!bool maybe",
    "no anchor": b"title: *a",
    "deep JSON": b'{\t"title": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
    "wrong type": b"models: [1, 2]",
}


def get_one_line_error(*arguments):
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 2, result.output
    (line,) = result.output.splitlines()
    assert len(line) < 500
    return line


@pytest.fixture(autouse=True)
def _change_to_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", EXCESSIVE)
@pytest.mark.parametrize("command", ["run", "conditions", "verify"])
def test_an_excessive_config_is_refused(tmp_path, command, name):
    value, reason = EXCESSIVE[name]
    (tmp_path / "study.yaml").write_text(f"title: {value}")
    assert reason in get_one_line_error(command, "--configfile", "study.yaml")
    assert reason in get_one_line_error(command, "--config", "seed=1", f"title={value}")


@pytest.mark.parametrize("name", MALFORMED)
def test_a_malformed_config_is_refused(tmp_path, name):
    (tmp_path / "study.yaml").write_bytes(MALFORMED[name])
    line = get_one_line_error("conditions", "--configfile", "study.yaml")
    assert ("models: " if name == "wrong type" else "cannot read study.yaml") in line


@pytest.mark.parametrize("through_snakemake", [False, True])
def test_the_snakefile_checks_the_configs_that_it_reads(tmp_path, through_snakemake):
    (tmp_path / "config").mkdir()
    if through_snakemake:
        (tmp_path / "study.yaml").write_text(f"title: {NESTED_LISTS}")
        command = [sys.executable, "-m", "snakemake", "-s", ROOT / "Snakefile"]
        command += ["--configfile", "study.yaml"]
    else:
        (tmp_path / "config/config.yaml").write_text(f"title: {NESTED_MAPPINGS}")
        command = [*AQCFA, "run"]
    process = subprocess.run([*command, "--dry-run"], capture_output=True, text=True, timeout=120)
    assert process.returncode
    assert "aliases expand" in process.stderr.splitlines()[-1]
    assert "Traceback" not in process.stderr


def test_ordinary_anchors_and_json_with_tabs_are_read(tmp_path):
    yaml_path = tmp_path / "study.yaml"
    yaml_path.write_text(
        "links: &links [logit]\ntrue_links: *links\n"
        "methods: {a: &a {estimator: aq, link: logit}, b: {<<: *a, link: probit}}"
    )
    json_path = tmp_path / "study.json"
    json_path.write_text(json.dumps({"seed": 5}, indent="\t"))
    config = read_config([yaml_path, json_path], ["title=a: b: c"])
    assert config == read_yaml(yaml_path) | {"seed": 5, "title": "a: b: c"}
    assert config["true_links"] == ["logit"]
    assert config["methods"]["b"] == {"estimator": "aq", "link": "probit"}


@pytest.mark.parametrize("text", ["[1, 2]", '{"a": ' * 100_000, '{"parameters": 1}', NESTED_LISTS])
def test_a_malformed_saved_fit_is_no_population(tmp_path, text):
    (tmp_path / "fit.json").write_text(text)
    with pytest.raises(ConfigError, match=r"^[^\n]*fit.json: it is not a fit[^\n]*$"):
        study(populations=["fit.json"])


@pytest.fixture(scope="module")
def printed_fit():
    """What `--json` prints has each estimate once, so only its structure can be checked."""
    data = ONE.draw(600).assign(sex=[1, 2] * 300)
    return aqcfa.fit(ONE.text, data, group="sex", estimator="dwls").to_json()


@pytest.mark.parametrize(
    ("op", "change", "reason"),
    [
        ("=~", None, "a group lacks F =~ y1"),
        ("=~", {"std": float("nan")}, "it is not a fit"),
        ("=~", {"std": 1e308}, "it is not a fit"),
        ("~~", None, "no positive variance F ~~ F"),
        ("~~", {"est": -1.0}, "no positive variance F ~~ F"),
    ],
)
def test_an_edited_printed_fit_is_no_population(tmp_path, printed_fit, op, change, reason):
    fit = json.loads(printed_fit)
    row = next(row for row in fit["parameters"] if (row["lhs"], row["op"]) == ("F", op))
    if change:
        row.update(change)
    else:
        fit["parameters"].remove(row)
    (tmp_path / "fit.json").write_text(json.dumps(fit))
    with pytest.raises(ConfigError, match=reason):
        study(populations=["fit.json"])


@pytest.mark.parametrize("name", EXCESSIVE)
def test_an_excessive_claims_file_is_refused(tmp_path, name):
    value, reason = EXCESSIVE[name]
    (tmp_path / "claims.yaml").write_text(f"claims: {value}")
    with pytest.raises(ConfigError, match=f"claims: cannot read claims.yaml .*{reason}"):
        study(claims="claims.yaml")
