"""The cache of compiled kernels, tried in real processes on a kernel that compiles quickly."""

import os
import platform
import subprocess
import sys

import numba
import pytest
from examples import copy_of_the_source

from aqcfa.kernels.compilation import entry_point

CALLEE = "from aqcfa.kernels.compilation import inline\n@inline\ndef answer():\n    return {}\n"
CALLER = """
from aqcfa.kernels.callee import answer
from aqcfa.kernels.compilation import entry_point
@entry_point
def ask():
    return answer()
"""
SCRIPT = "from aqcfa.kernels.caller import ask; print(ask(), len(ask.stats.cache_hits))"


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", copy_of_the_source(tmp_path)["PYTHONPATH"])
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    folder = tmp_path / "src/aqcfa/kernels"
    (folder / "callee.py").write_text(CALLEE.format(1))
    (folder / "caller.py").write_text(CALLER)
    return folder


def ask(*environments):
    """Start a process for each at once. Return each one's answer, and whether it was cached."""
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", SCRIPT], env=os.environ | changes, stdout=subprocess.PIPE
        )
        for changes in environments
    ]
    return [tuple(map(int, process.communicate()[0].split())) for process in processes]


def test_a_compilation_says_so_and_a_cached_kernel_is_silent(kernels, capfd):
    for notices in (1, 0):
        ask({})
        assert capfd.readouterr().err.count("Compiling") == notices


def test_an_edit_to_a_callee_in_another_file_is_noticed(kernels):
    assert ask({}) + ask({}) == [(1, False), (1, True)]
    (kernels / "callee.py").write_text(CALLEE.format(22))
    assert ask({}) == [(22, False)]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
def test_many_jobs_on_different_processors_may_start_at_once(kernels):
    nodes = [{}, {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": ""}]
    assert [answer for answer, _ in ask(*nodes * 3)] == [1] * 6
    assert len(list(kernels.glob("__pycache__/*.nbi"))) == 2
    assert ask(*nodes) == [(1, True)] * 2


def test_a_read_only_install_and_home(kernels, tmp_path):
    # A file in a folder's place stops even root.
    (kernels / "__pycache__").touch()
    locked = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(kernels / "__pycache__"))
    locked["TMPDIR"] = str(tmp_path)
    assert ask(locked) + ask(locked) == [(1, False), (1, True)]
    (cache,) = tmp_path.glob("aqcfa-kernels-*")
    cache.chmod(0o777)  # now anybody could have put code there
    assert ask(locked) == [(1, False)]
    cache.rename(tmp_path / "moved")
    cache.touch()  # no cache directory can be created at all
    assert ask(locked) == [(1, False)]


def compile_increment():
    """Return a new dispatcher, which knows no more than a new process would."""

    def increment(value):
        return value + 1

    return entry_point(increment)


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    """A cache that holds `increment` for an integer argument."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    compile_increment()(1)
    return tmp_path


def zero_inner_bytes(content):
    start = len(content) // 4
    return content[:start] + bytes(256) + content[start + 256 :]


@pytest.mark.parametrize("suffix", ["nbc", "nbi"])
@pytest.mark.parametrize(
    "corrupt",
    [lambda content: b"", lambda content: content[: len(content) // 2], zero_inner_bytes],
    ids=["empty", "truncated", "zeroed"],
)
def test_a_corrupt_cache_file_is_replaced(cache_directory, suffix, corrupt):
    (path,) = cache_directory.rglob(f"*.{suffix}")
    path.write_bytes(corrupt(path.read_bytes()))
    for expected_hit_count in (0, 1):
        increment = compile_increment()
        assert increment(1) == 2
        assert len(increment.stats.cache_hits) == expected_hit_count


@pytest.mark.parametrize("suffix", ["nbc", "nbi"])
def test_a_failed_cache_write_keeps_the_compiled_kernel(cache_directory, suffix, capsys):
    (path,) = cache_directory.rglob(f"*.{suffix}")
    path.unlink()
    path.mkdir()  # even root cannot replace a directory with a file
    assert compile_increment()(1) == 2
    assert "Set NUMBA_CACHE_DIR to a writable directory" in capsys.readouterr().err


def test_a_data_file_of_another_signature_is_a_cache_miss(cache_directory):
    compile_increment()(0.5)
    integer_file, float_file = sorted(cache_directory.rglob("*.nbc"))
    float_file.write_bytes(integer_file.read_bytes())
    assert compile_increment()(0.5) == 1.5
