"""How the kernels are compiled and cached."""

import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any, TypeVar, cast
from zlib import crc32

from numba import config, njit
from numba.core import event
from numba.core.caching import CompileResultCacheImpl, FunctionCache, NullCache
from numba.core.registry import cpu_target
from numba.core.serialize import dumps
from numba.core.sigutils import normalize_signature

from aqcfa.fingerprint import folder_digest

Function = TypeVar("Function", bound=Callable[..., Any])

_INTERNAL: dict[str, Any] = {
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


def inline(function: Function) -> Function:
    """Compile a small function into each of its callers."""
    return cast(Function, njit(forceinline=True, _nrt=False, **_INTERNAL)(function))


def routine(function: Function) -> Function:
    """Compile a step that allocates nothing, so that no call pays for counting references."""
    return cast(Function, njit(_nrt=False, **_INTERNAL)(function))


def allocator(function: Function) -> Function:
    """Compile a step that makes arrays."""
    return cast(Function, njit(**_INTERNAL)(function))


@cache
def _announce() -> None:
    print("Compiling aqcfa's kernels. It takes under a minute, once.", file=sys.stderr)


class _Notice(event.Listener):
    """numba announces a compilation only once it has found nothing in its cache."""

    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled

    def on_start(self, happening: Any) -> None:
        if happening.data["dispatcher"] is self._compiled:
            _announce()

    def on_end(self, happening: Any) -> None:
        pass


class _ChecksumSerializer(CompileResultCacheImpl):
    """Store a checksum with the machine code, which can be corrupt inside a valid pickle."""

    def reduce(self, compile_result: Any) -> tuple[int, bytes]:
        payload = dumps(super().reduce(compile_result))
        return crc32(payload), payload

    def rebuild(self, target_context: Any, entry: tuple[int, bytes]) -> Any:
        checksum, payload = entry
        if crc32(payload) != checksum:
            raise pickle.UnpicklingError("The cached kernel does not match its checksum.")
        return super().rebuild(target_context, pickle.loads(payload))


class _FaultTolerantCache(FunctionCache):
    """numba's disk cache, in which a corrupt file is a cache miss and a failed write no error."""

    _impl_class = _ChecksumSerializer

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            compile_result = super().load_overload(signature, target_context)
        except Exception:  # unpickling a corrupt file can raise any exception
            # save_overload reads the index first, so a corrupt index has to be reset here.
            with suppress(OSError):
                self.flush()
            return None
        # numba writes the index before the data file. If only the second write fails, the index
        # can refer to a file that remains from another signature.
        argument_types, _ = normalize_signature(signature)
        if compile_result is None or compile_result.signature.args != tuple(argument_types):
            return None
        return compile_result

    def save_overload(self, signature: Any, compile_result: Any) -> None:
        try:
            super().save_overload(signature, compile_result)
        except Exception as error:  # a full disk, or a corrupt index that could not be reset
            print(
                f"The compiled kernel could not be cached in {self.cache_path} ({error}), so the "
                "next process compiles it again. Set NUMBA_CACHE_DIR to a writable directory.",
                file=sys.stderr,
            )


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk with all that it calls."""
    # numba names cache files after the function. With the digest of every kernel in the name, it
    # never finds an old callee from another file. With the processor's, the nodes of a cluster
    # never write to one index at once, which could hand one of them the other's machine code.
    processor = cpu_target.target_context.codegen().magic_tuple()
    kernels = folder_digest(Path(__file__).parent)
    function.__qualname__ += f"_{kernels}_{crc32(repr(processor).encode()):x}"
    compiled = njit(nogil=True, error_model="numpy")(function)
    event.register("numba:compile", _Notice(compiled))
    compiled._cache = _create_cache(function)  # as Dispatcher.enable_caching does
    return cast(Function, compiled)


def _create_cache(function: Callable[..., Any]) -> Any:
    """Return a cache in the first writable directory, or a null cache if there is none."""
    with suppress(RuntimeError):  # none of numba's cache directories is writable
        return _FaultTolerantCache(function)
    configured_directory = config.CACHE_DIR
    try:
        config.CACHE_DIR = str(_create_private_directory())
        return _FaultTolerantCache(function)
    except (OSError, RuntimeError):
        return NullCache()
    finally:
        config.CACHE_DIR = configured_directory


def _create_private_directory() -> Path:
    """Return a temporary directory that only this user can write to: cached code is executed."""
    with TemporaryDirectory() as reference:  # the owner and mode of a private directory here
        expected = Path(reference).stat()
    directory = Path(gettempdir()) / f"aqcfa-kernels-{expected.st_uid}"
    directory.mkdir(mode=0o700, exist_ok=True)
    actual = directory.lstat()
    if (actual.st_uid, actual.st_mode) != (expected.st_uid, expected.st_mode):
        raise PermissionError(f"Other users can write to {directory}.")
    return directory
