"""The package runs where its users are."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml
from examples import ROOT, run

UNIX_MODULES = {"resource", "fcntl", "pwd", "grp", "termios", "pty", "tty", "syslog", "posix"}
UNIX_CALLS = r"fork|exec[lv]p?e?|get(e?[ug]id|loadavg)|killpg|wait[34]|uname|sched_\w+|l?chown"
ONE_FIT = ["replications=1", "only=[f2_r0.4_c3_normal_n200]", "links=logit", "quadrature=2"]


def test_the_source_uses_nothing_that_is_for_unix_alone():
    for path in [*ROOT.glob("src/**/*.py"), *ROOT.glob("workflow/scripts/*.py")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules = {getattr(node, "module", None) or alias.name for alias in node.names}
                assert not modules & UNIX_MODULES, path
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "os":
                assert not re.fullmatch(UNIX_CALLS, node.attr), path


def test_a_run_with_a_read_only_home(tmp_path):
    (home := tmp_path / "home").touch()  # a file in a folder's place stops even root
    locked = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"], str(home))
    run(tmp_path, "--config", *ONE_FIT, **locked)
    assert len(list(tmp_path.glob("results/conditions/*.csv"))) == 1


def test_conda_gets_the_versions_that_pip_does():
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    *conda, pip = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    assert set(wanted) <= {name.replace("-base", "") for name in conda + pip["pip"]}


@pytest.mark.skipif(not shutil.which("make") or os.name != "posix", reason="needs make")
@pytest.mark.parametrize("fault", ["old", "gone", None])
def test_make_renews_an_environment_whose_python_will_not_do(tmp_path, fault):
    for name in ("pyproject.toml", "Makefile"):
        shutil.copy(ROOT / name, tmp_path)
    python = tmp_path / ".venv/bin/python"
    python.parent.mkdir(parents=True)
    if fault != "gone":
        pretence = "import sys; sys.version_info = (3, 9); " if fault else ""
        python.write_text(f'#!/bin/sh\nexec {sys.executable} -c "{pretence}$2"\n')
        python.chmod(0o755)
    (tmp_path / ".venv/installed").touch()
    steps = subprocess.check_output(["make", "--dry-run", "trial"], cwd=tmp_path, text=True)
    assert ("venv --clear" in steps) == ("pip install" in steps) == bool(fault)
