"""Read users' YAML and JSON, refusing a document that would exhaust the time, memory or stack.

Aliases of aliases multiply: a few hundred bytes can stand for a billion values. The limits are
checked on the parser's events, before any value is constructed.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from aqcfa.errors import ConfigError

MAX_DEPTH = 32
MAX_ALIASED_SIZE = 200_000


@dataclass
class _Extent:
    """What a YAML node amounts to once its aliases are expanded."""

    anchor: str | None
    size: int = 1  # one for each node, plus the characters of its scalars
    depth: int = 0


def read_yaml(path: Path) -> Any:
    with _naming_the_source(path):
        content = path.read_bytes()
        _check_limits(content)
        return yaml.safe_load(content)


def read_config(files: Sequence[Path], settings: Sequence[str] = ()) -> dict[str, Any]:
    """Layer config `files`, then `--config` `settings`, with Snakemake's own readers."""
    from snakemake.cli import parse_config  # slow to import, and a job's process needs none of it
    from snakemake.common.configfile import load_configfile
    from snakemake.utils import update_config

    config: dict[str, Any] = {}
    for path in files:
        with _naming_the_source(path):
            text = path.read_text("utf-8")
            with suppress(ValueError):  # Snakemake tries JSON first, whose tabs are invalid YAML
                text = json.dumps(json.loads(text))
            _check_limits(text)
            update_config(config, load_configfile(path))
    for setting in settings:
        key, _, value = setting.partition("=")
        with _naming_the_source(f"--config {key}"):
            with suppress(yaml.YAMLError):  # Snakemake then takes the value as a string
                _check_limits(value.strip("'\""))
            update_config(config, parse_config([setting]))
    return config


@contextmanager
def _naming_the_source(source: Path | str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # PyYAML's constructors let any built-in error through
        reason = error.strerror if isinstance(error, OSError) else " ".join(str(error).split())
        raise ConfigError(f"cannot read {source} ({reason})") from None


def _check_limits(content: str | bytes) -> None:
    """Raise ValueError if `content` exceeds `MAX_DEPTH` or `MAX_ALIASED_SIZE`."""
    ancestors = [_Extent(None)]
    anchored: dict[str | None, _Extent] = {}
    aliased_size = 0
    for event in yaml.parse(content, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            ancestors.append(_Extent(event.anchor))
            _check_depth(len(ancestors) - 1)
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            node = ancestors.pop()
            node.depth += 1
        elif isinstance(event, yaml.ScalarEvent):
            node = _Extent(event.anchor, size=1 + len(event.value))
        elif isinstance(event, yaml.AliasEvent):
            if any(event.anchor == ancestor.anchor for ancestor in ancestors):
                raise ValueError(f"the anchor &{event.anchor} contains an alias of itself")
            if event.anchor not in anchored:
                raise yaml.YAMLError(f"the alias *{event.anchor} has no anchor")
            node = anchored[event.anchor]
            _check_depth(len(ancestors) - 1 + node.depth)
            aliased_size += node.size
            if aliased_size > MAX_ALIASED_SIZE:
                raise ValueError(
                    f"its aliases expand to more than {MAX_ALIASED_SIZE:,} characters; "
                    "use fewer aliases inside anchors"
                )
        else:
            continue
        anchored[node.anchor] = node
        ancestors[-1].size += node.size
        ancestors[-1].depth = max(ancestors[-1].depth, node.depth)


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ValueError(f"its lists and mappings are nested more than {MAX_DEPTH} deep")
