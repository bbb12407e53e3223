"""A command that a study prints reaches aqcfa unchanged when it is pasted into a shell."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from toy_cluster import needs_a_posix_shell
from typer.testing import CliRunner

from aqcfa.cli import app
from aqcfa.study.running.closing import whole_study_command
from aqcfa.study.storage.commands import format_report_command, format_verify_command

pytestmark = needs_a_posix_shell

OUTPUT_DIRECTORIES = [
    *("results", "my results", "Ann's results", "the students'", '"final"', "$HOME; *", "a\\b"),
    *("1.10", "007", "nan", "True", "[a]", "run: 2", "run #2", "-x", "a=b", "Türkiye 😀"),
]


def split_in_shell(command):
    """Return the arguments that `aqcfa` receives from a real shell."""
    echo = shlex.join([sys.executable, "-ISc", "import json, sys; print(json.dumps(sys.argv[1:]))"])
    return json.loads(subprocess.check_output(f'aqcfa() {{ {echo} "$@"; }}; {command}', shell=True))


@pytest.mark.parametrize("name", OUTPUT_DIRECTORIES)
def test_a_pasted_command_names_the_same_directory(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name / "fits").mkdir(parents=True)
    verified = CliRunner().invoke(app, split_in_shell(format_verify_command(Path(name))))
    assert verified.output == "All is sound.\n"
    reported = CliRunner().invoke(app, split_in_shell(format_report_command(Path(name))))
    assert reported.output == f"Error: {name} holds no results of a study.\n"


def test_the_pasted_refresh_command_keeps_the_runs_arguments():
    kept = ['title=Ann\'s "$1" study', "output=my results"]
    command = whole_study_command(["--configfile", "a b.yaml", "--config", "only=[f2*]", *kept])
    expected = ["run", "--configfile", "a b.yaml", "--config", "only=[]", *kept]
    assert split_in_shell(command) == expected
