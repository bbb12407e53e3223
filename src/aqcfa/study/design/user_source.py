"""Identify the version of a user's function, by its file and the local modules that it imports."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from aqcfa.errors import ConfigError
from aqcfa.fingerprint import text_digest
from aqcfa.locations import here_or_bundled


class FunctionSource(NamedTuple):
    function: str  # as file.py:name
    digest: str  # of that file
    imports: tuple[tuple[str, str], ...] = ()  # each local module's relative path and digest

    @property
    def path(self) -> Path:
        return here_or_bundled(self.function.rpartition(":")[0])


def digest_source_file(path: Path) -> str:
    """Return a digest that does not depend on the line endings."""
    try:
        return text_digest(path.read_text("latin-1"))
    except OSError as error:
        raise ConfigError(f"cannot read {path} ({error.strerror})") from None


def read_source(function: str) -> FunctionSource:
    """Digest the function's file and, transitively, the modules in its directory that it imports.

    The import statements are parsed and not run, so planning a study runs none of a user's code.
    """
    path = FunctionSource(function, "").path
    digest = digest_source_file(path)
    main_path = path.resolve()
    root = main_path.parent
    module_paths = [main_path]
    for module_path in module_paths:  # the list grows during the loop
        imported_paths = dict.fromkeys(_find_imported_files(module_path, root))
        module_paths += [one for one in imported_paths if one not in module_paths]
    imports = [(one.relative_to(root).as_posix(), digest_source_file(one)) for one in module_paths]
    return FunctionSource(function, digest, tuple(sorted(imports[1:])))


def _find_imported_files(path: Path, root: Path) -> Iterator[Path]:
    """Yield the files under `root` that the imports in `path` run, including each `__init__.py`."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return  # importing the file reports this
    package_parts = path.parent.relative_to(root).parts
    for parts in _list_imported_names(tree, package_parts):
        for length in range(1, len(parts) + 1):
            stem = root.joinpath(*parts[:length])
            yield from filter(Path.is_file, [stem / "__init__.py", stem.with_suffix(".py")])


def _list_imported_names(tree: ast.AST, package_parts: tuple[str, ...]) -> Iterator[list[str]]:
    """Yield each absolute dotted name, split. In `from a import b`, `b` may be a module too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base_length = len(package_parts) + 1 - node.level if node.level else 0
            base_parts = [*package_parts[:base_length], *(node.module or "").split(".")]
            yield from (list(filter(None, [*base_parts, alias.name])) for alias in node.names)
