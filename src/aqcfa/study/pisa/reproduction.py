"""Check that PISA fits by other software still hold, by repeating a sample of them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from aqcfa.estimation.options import Order
from aqcfa.estimation.quadrature import search
from aqcfa.study.pisa import design
from aqcfa.study.pisa.analyses import draw_samples, fit_sample
from aqcfa.study.pisa.files import read_fits, read_responses
from aqcfa.study.pisa.stored import PisaFiles, digest_of
from aqcfa.study.simulation.reproduction import LOGLIK_TOLERANCE
from aqcfa.study.storage.conflicts import not_reproduced
from aqcfa.study.storage.provenance import Settings, this_software

_EVERY = 5  # of a draw's fits; it shares no divisor with the number of any of their levels


def check_reproduced(output: Path, files: PisaFiles, settings: Settings) -> None:
    answers = read_responses(files.answers)
    for name, software in files.software.items():
        for path, row in _sample(files, name) if software != this_software() else ():
            order: Order = "auto"
            sample, tolerance = answers, 2 * search.LOGLIK_TOLERANCE  # each may be off
            if "draw" in row:
                samples = draw_samples(answers, settings["seed"], row["draw"])
                sample = samples[design.SAMPLE_SIZES.index(row["n"])]
                order, tolerance = row["quadrature"], LOGLIK_TOLERANCE
            elif row["settled"] is not True:
                continue  # it claims no accuracy
            cell = row["factors"], row["categories"], sample, order, row["link"]
            now: Any = fit_sample(*cell, settings["max_iterations"])
            if now["status"] != row["status"] or (
                row["status"] == "converged" and abs(now["loglik"] - row["loglik"]) > tolerance
            ):
                then, again = (f"{fit['loglik']!r} ({fit['status']})" for fit in (row, now))
                discrepancy = f"a fit in {path} has loglik = {then}, which is now {again}"
                raise not_reproduced(output, software, discrepancy)


def _sample(files: PisaFiles, name: str) -> Iterator[tuple[Path, dict[Any, Any]]]:
    for paths in (files.draws, files.whole):
        for path in [path for path in paths if digest_of(path) == name][:1]:
            yield from ((path, row) for row in read_fits(path)[::_EVERY].to_dict("records"))
