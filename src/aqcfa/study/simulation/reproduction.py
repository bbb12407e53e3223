"""Tell a change of the code's behaviour from a change of its text, by repeating stored work."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from aqcfa.study.simulation.admissibility import check_admissibility
from aqcfa.study.simulation.fitting import fit_replication, has_process_failure
from aqcfa.study.simulation.generation import data_set
from aqcfa.study.simulation.truth import true_values
from aqcfa.study.simulation.user_code.client import FunctionProcess
from aqcfa.study.storage.blocks import read_checked
from aqcfa.study.storage.files import DamageError, reading
from aqcfa.study.storage.schemas import IMPORTED_MODULES, MEASURE_PREFIX, PARAMETER_PREFIX
from aqcfa.study.storage.series import DataSeries, FitSeries, Series
from aqcfa.study.storage.summaries import whole_file

# An optimum is known to 1e-4 standard errors, and its log-likelihood far better than that.
ESTIMATE_TOLERANCE, LOGLIK_TOLERANCE = 1e-4, 1e-5
_LIKELIHOODS = {"loglik": 1, "aic": 2, "bic": 2}
_OF_THE_RUN = {"seconds", "iterations", "message", IMPORTED_MODULES}
# A fit that failed stopped at no particular place, so its estimates need not recur.
_OF_A_FAILURE = {"status", "empty_categories", "lhs", "op", "rhs", "free", "true", "true_std"}
_LEAST_SAMPLE, _MOST_SECONDS = 100, 60.0

Sampled = tuple[Series, int]


def first_discrepancy(stored: Sequence[tuple[Series, Sequence[int]]]) -> str:
    """Repeat a sample of these series' replications, and describe the first that differs.

    The sample has a replication of every series, more if the series are few, and every fit that
    failed. It stops after a minute's worth of fits, once it has had one by every method.
    """
    seconds, methods = 0.0, set()
    with FunctionProcess() as process:
        for series, replication in _sample(stored):
            if seconds > _MOST_SECONDS and series.name in methods:
                continue
            try:
                before, _ = read_checked(series, replication, trusted=None)
            except DamageError:
                continue  # the job that needs it will name it
            methods.add(series.name)
            if isinstance(series, FitSeries):
                if has_process_failure(before):
                    continue  # a timeout or a crash depends on the machine
                seconds += before["seconds"][0].as_py()
            if difference := _difference(series, replication, before, process):
                return f"{series.file(replication)} has {difference}"
    return "" if methods else f"no file in {stored[0][0].folder} can be read"


def _sample(stored: Sequence[tuple[Series, Sequence[int]]]) -> Iterator[Sampled]:
    chance, failed = random.Random(0), _failures(stored[0][0].output)
    each = -(-_LEAST_SAMPLE // len(stored))
    queues = []
    for series, replications in chance.sample(stored, len(stored)):
        drawn = chance.sample(replications, min(each, len(replications)))
        edges = sorted(set(failed.get(_key(series), [])).intersection(replications))
        queues.append([(series, number) for number in dict.fromkeys([*drawn, *edges])])
    for turn in zip_longest(*queues):
        yield from filter(None, turn)


def _key(series: Series) -> tuple[object, ...]:
    method = series.method.keys.values() if isinstance(series, FitSeries) else ()
    return series.condition.name, *method


def _failures(output: Path) -> Mapping[tuple[object, ...], list[int]]:
    """Find the failed fits, if the study was finished. They are rare, and the first to change."""
    failed, path = defaultdict(list), whole_file(output, "fits")
    columns = ["condition", "estimator", "link", "quadrature", "replication"]
    with suppress(DamageError), reading(path):
        rows = pq.read_table(path, columns=columns, filters=pc.field("status") != "converged")
        for *key, replication in zip(*rows.to_pydict().values(), strict=True):
            failed[tuple(key)].append(replication)
    return failed


def _difference(
    series: Series, replication: int, before: pa.Table, process: FunctionProcess
) -> str:
    if isinstance(series, DataSeries):
        same = data_set(series, replication).equals(before)
        return "" if same else "other answers than are drawn now"
    assert isinstance(series, FitSeries)
    truth = true_values(series.condition, series.method)
    now = fit_replication(series, replication, data_set(series.data, replication), truth, process)
    before = check_admissibility(before, series.condition.fitted)  # as collecting it does
    if len(now) != len(before):
        return f"{len(before)} parameters, where there are now {len(now)}"
    converged = before["status"][0].as_py() == "converged"
    for name in before.column_names:
        if name in _OF_THE_RUN or not (converged or name in _OF_A_FAILURE):
            continue
        if name.startswith((MEASURE_PREFIX, PARAMETER_PREFIX)):
            continue  # a user's further values may be times or paths
        if name not in now.column_names:
            return f"{name}, which is now absent"
        old, new = before[name].to_numpy(), now[name].to_numpy()
        if not (same := _close(name, old, new)).all():
            row = same.argmin()
            return f"{name} = {old.tolist()[row]!r}, which is now {new.tolist()[row]!r}"
    return ""


def _close(name: str, old: NDArray[Any], new: NDArray[Any]) -> NDArray[np.bool_]:
    if old.dtype.kind != "f":
        return np.asarray(old == new)
    relative = absolute = ESTIMATE_TOLERANCE
    if name in _LIKELIHOODS:
        relative, absolute = 1e-11, _LIKELIHOODS[name] * LOGLIK_TOLERANCE
    return np.asarray(np.isclose(old, new, relative, absolute, equal_nan=True))
