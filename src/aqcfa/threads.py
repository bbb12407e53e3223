"""Share a pass over the data among the cores, with the same result as on one."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, wraps
from itertools import pairwise
from typing import ParamSpec, TypeVar

from threadpoolctl import ThreadpoolController

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_MOST_PARTS = 64
_LARGE_PRODUCT = 1e11  # multiplications: some seconds on one core
_SHORTEST_PART = 2e-3  # seconds; starting a thread takes a twentieth of that


def split(blocks: int, seconds_per_block: float, seconds_per_part: float) -> list[slice]:
    """Cut the work by its size alone, so that the order of every sum is fixed."""
    shortest = max(_SHORTEST_PART, 20 * seconds_per_part)
    parts = max(min(int(blocks * seconds_per_block / shortest), blocks, _MOST_PARTS), 1)
    return [slice(*ends) for ends in pairwise(blocks * k // parts for k in range(parts + 1))]


def in_order(
    work: Callable[[slice], Result], parts: list[slice], most_threads: int | None = None
) -> Iterator[Result]:
    threads = min(len(parts), _thread_limit(), most_threads or _MOST_PARTS) if parts[1:] else 1
    if threads == 1:
        yield from map(work, parts)
        return
    # A pool that outlived the pass would hang in a forked process.
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, parts)


def _thread_limit() -> int:
    """Heed numba's limit, which knows the cores that we may use, and Snakemake's."""
    import numba  # slow to import, and only the kernels' work is shared

    wanted = os.environ.get("OMP_NUM_THREADS", "")
    cores: int = numba.config.NUMBA_NUM_THREADS
    return min(cores, int(wanted) or cores) if wanted.isdecimal() else cores


def blas_on_one_thread(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """BLAS's threads would spin beside ours, and their number would change a fit's last digits."""

    @wraps(function)
    def limited(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if all(library.num_threads == 1 for library in _blas().lib_controllers):
            return function(*args, **kwargs)
        with _blas().limit(limits=1):
            return function(*args, **kwargs)

    return limited


def blas_by_size(
    function: Callable[Arguments, Result], items: int, rows: int
) -> Callable[Arguments, Result]:
    """Leave BLAS its threads only for large matrices over the pairs of items.

    On a busy machine they wait for each other, and small products take ten times as long.
    """
    pairs = items * (items - 1) // 2
    return function if pairs**2 * (pairs + rows) > _LARGE_PRODUCT else blas_on_one_thread(function)


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 - it brings its own BLAS, which must be loaded to be found

    return ThreadpoolController().select(user_api="blas")
