"""Import a user's function, and record which of the user's modules it has imported."""

import site
import sys
import sysconfig
from collections.abc import Callable
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from aqcfa.errors import ConfigError, StorageError
from aqcfa.estimation.quadrature.fitting import load_kernels
from aqcfa.fingerprint import folder_digest
from aqcfa.locations import PACKAGE
from aqcfa.study.design.user_source import FunctionSource, digest_source_file, read_source

_MODULE_NAME = "aqcfa_user_function"
_LIBRARY_DIRECTORIES = [
    Path(directory).resolve()
    for directory in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        str(PACKAGE),
    )
]


def prepare_process(package_digest: str, task: object) -> None:
    """Do the start-up work that counts neither toward a timeout nor toward a fit's time.

    `task` is unused here, but unpickling it has imported its module.
    """
    if folder_digest(PACKAGE) != package_digest:
        raise StorageError("The code has changed since this run began.")
    load_kernels(coupled=True)


@cache
def load_function(source: FunctionSource) -> Callable[..., Any]:
    """Import the function, if its source is unchanged. It may import the modules beside it."""
    current_source = read_source(source.function)
    # Fits that were stored without `imports` can be checked by the function's own file only.
    imports_differ = source.imports and current_source.imports != source.imports
    if current_source.digest != source.digest or imports_differ:
        raise StorageError(
            f"{source.path} or a module that it imports has changed since these fits were planned."
        )
    path = source.path.resolve()
    spec = spec_from_file_location(_MODULE_NAME, path)
    assert spec and spec.loader  # noqa: PT018
    module = module_from_spec(spec)
    sys.modules[spec.name] = module
    sys.path.append(str(path.parent))
    try:
        spec.loader.exec_module(module)
        function: Callable[..., Any] = getattr(module, source.function.rpartition(":")[2])
    except Exception as error:
        raise ConfigError(
            f"Cannot load {source.function}. {type(error).__name__}: {error}"
        ) from error
    digest_imported_modules()  # now, before a file can change
    return function


def digest_imported_modules() -> dict[str, str]:
    """Return, by module name, the digest of each imported file outside the installed libraries.

    This also finds what `read_source` cannot: imports by a computed name or from another directory.
    """
    digests = {name: _digest_module(name) for name in list(sys.modules)}
    return {name: digest for name, digest in digests.items() if digest}


@cache
def _digest_module(name: str) -> str | None:
    # `getattr` would run a lazy module's own `__getattr__`.
    file_name = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    if not (isinstance(file_name, str) and file_name.endswith(".py")):
        return None
    path = Path(file_name).resolve()
    if any(map(path.is_relative_to, _LIBRARY_DIRECTORIES)) or not path.is_file():
        return None
    return digest_source_file(path)
