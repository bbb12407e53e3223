"""What the study relies on in other libraries, beyond what they promise."""

import json
import subprocess
import sys

from examples import ROOT, command, with_config

PROBE = f"""
include: {str(ROOT / "Snakefile")!r}

rule probe:
    output:
        touch("probed"),

onsuccess:
    import json

    limiter = workflow.scheduler.job_rate_limiter
    found = [limiter and limiter.max_jobs, list(study.wanted), study.config.replications]
    Path("found.json").write_text(json.dumps(found))
"""


def probed(folder, *arguments):
    """Run the workflow's Snakefile to a rule that does nothing."""
    (folder / "probe.smk").write_text(PROBE)
    snakemake = [sys.executable, "-m", "snakemake", "probe", "-s", "probe.smk", "--cores", "1"]
    done = subprocess.run([*snakemake, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "found.json").read_text())


def test_a_users_rate_limit_stays(tmp_path):
    limit, *_ = probed(tmp_path, "--max-jobs-per-timespan", "7/1s", "--config", "replications=2")
    assert limit == 7


def test_the_default_rate_limit_goes_and_other_commands_read_a_config_as_snakemake_does(tmp_path):
    with_config(tmp_path, {"factors": 2, "categories": 3, "replications": 9, "claims": None})
    (tmp_path / "more.yaml").write_text("categories: 5\nlinks: [logit]\nquadrature: [5]\n")
    settings = ["replications=4", "sample_sizes=[70, 90]", "distributions=normal"]
    arguments = ["--configfile", "more.yaml", "--config", *settings, "correlations=0.25"]
    limit, conditions, replications = probed(tmp_path, *arguments)
    assert limit is None
    assert conditions == [f"f2_r0.25_c5_normal_n{n}" for n in (70, 90)]
    listed = [line.split()[:3] for line in command(tmp_path, "conditions", *arguments).splitlines()]
    assert listed[1:] == [[name, "0", str(replications)] for name in conditions]
