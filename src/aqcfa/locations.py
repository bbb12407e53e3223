"""Where the package's own files are."""

from pathlib import Path

PACKAGE = Path(__file__).parent
# An installed package carries the workflow; a checkout has it at the top.
WORKFLOW = PACKAGE / "pipeline" if (PACKAGE / "pipeline").is_dir() else PACKAGE.parents[1]


def here_or_bundled(name: str) -> Path:
    """Find a file such as config/trial.yaml in the current folder, or else in the workflow's."""
    return WORKFLOW / name if not Path(name).exists() and (WORKFLOW / name).exists() else Path(name)
