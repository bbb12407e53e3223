"""The long tables of the PISA application."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from aqcfa.study.performance.of_fits import rate_mcse, wins
from aqcfa.study.performance.summary import as_csv
from aqcfa.study.pisa.analyses import describe, draw_samples
from aqcfa.study.pisa.files import read_fits, read_responses
from aqcfa.study.pisa.stored import PisaFiles, is_proven, last_pisa_record, pisa_record, table_path
from aqcfa.study.storage.provenance import Settings, origin
from aqcfa.study.storage.publishing import publishing

_SAMPLE = ["factors", "categories", "n"]


def write_empirical_tables(
    output: Path, files: PisaFiles, settings: Settings, record: Path
) -> None:
    answers, seed = files.answers, settings["seed"]
    fits, settled = _read(files.draws), _read(files.whole)
    for prefix in [prefix for prefix in ("", "design_") if f"{prefix}aic" in settled]:
        aic = settled[f"{prefix}aic"].where(settled[f"{prefix}status"] == "converged")
        least = aic.groupby([settled[key] for key in _SAMPLE]).transform("min")
        settled[f"{prefix}delta"] = aic - least
    rows = read_responses(answers)
    by_draw = {draw: describe(draw_samples(rows, seed, draw)) for draw in fits["draw"].unique()}
    skewness = pd.concat(by_draw, names=["draw"]).reset_index("draw")
    tables = {
        "descriptives": describe([*draw_samples(rows, seed, 1), rows]),
        "skewness": skewness[["draw", "categories", "n", "scale", "skewness"]],
        "fit": fits[fits["draw"] == 1].drop(columns="draw"),
        "draws": fits,
        "wins": _win_shares(fits),
        "whole": settled,
    }
    with publishing(output, record, settings, **files.description()) as publication:
        for name, table in tables.items():
            publication.write(table_path(output, name), as_csv(table))


def rebuild_empirical_tables(output: Path) -> bool:
    """Write the tables again, if their fits are all there. Say whether the folder has tables."""
    if not (last := last_pisa_record(output)):
        return False
    settings = origin(last).settings
    files = PisaFiles.recorded(output, last, settings["draws"])
    if all(path.exists() for path in [files.answers, *files.draws, *files.whole]):
        rebuilt = settings if is_proven(last) else {**settings, "rebuilt": True}
        write_empirical_tables(output, files, rebuilt, pisa_record(output, rebuilt))
    return True


def _read(paths: Sequence[Path]) -> pd.DataFrame:
    return pd.concat(map(read_fits, paths), ignore_index=True)


def _converged(fits: pd.DataFrame, column: str) -> "pd.Series[float]":
    return fits[column].where(fits["status"] == "converged")


def _win_shares(fits: pd.DataFrame) -> pd.DataFrame:
    fits = fits.assign(loglik=_converged(fits, "loglik"))
    scored = fits.assign(wins=wins(fits, ["draw", *_SAMPLE, "quadrature"]))
    table = scored.groupby([*_SAMPLE, "link", "quadrature"], sort=False).agg(
        converged=("loglik", "count"), compared=("wins", "count"), proportion=("wins", "mean")
    )
    return table.assign(
        proportion_mcse=rate_mcse(table["proportion"], table["compared"])
    ).reset_index()
