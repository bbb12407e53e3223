"""Time the library, the commands and the workflow at a usual size and at ten times that.

    python benchmarks/widely.py [WORD]

A word keeps to the cases that contain it. Each runs in its own process, on all cores. A library
call is timed after a warm-up, a fit's method without the fit, and a command from its start. A cell
has the seconds of wall time, and the peak memory in MB. The report is Markdown.
"""

import os
import resource
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

from tabulate import tabulate


class Size(NamedTuple):
    rows: int
    items: int
    categories: int
    factors: int

    def tenfold(self):
        return self._replace(rows=10 * self.rows)


MOST_SECONDS = 20  # of a library call
Q5, DWLS = {"quadrature": 5}, {"estimator": "dwls"}
TWO, TWENTY = ({"group": f"of_{k}", "group_equal": "loadings,thresholds"} for k in (2, 20))
DESIGN = {"weights": "weight", "cluster": "school", "strata": "region"}

FITS = [
    (Size(100, 4, 2, 1), {}),
    (Size(1_000, 12, 5, 1), {}),
    (Size(10_000, 20, 5, 2), {}),
    (Size(10_000, 20, 5, 2), Q5),
    (Size(1_000, 100, 11, 2), Q5),
    (Size(1_000, 30, 4, 6), {}),
    (Size(1_000, 60, 5, 10), {}),
    (Size(1_000, 120, 5, 20), {}),
    (Size(1_000, 21, 5, 3), {"estimator": "gh", "quadrature": 8}),
    (Size(1_000, 100, 11, 2), DWLS),
    (Size(10_000, 21, 5, 3), {"estimator": "wls"}),
    (Size(10_000, 21, 5, 3), {"estimator": "ml", "robust": True}),
]

# A title, the options of the fit, and what is timed: a function of the library, or a fit's method.
USUAL, WIDE = Size(3_000, 21, 5, 3), Size(3_000, 60, 5, 10)
FEATURES = [
    ("fit", {}, "fit"),
    ("fit, 2 groups", TWO, "fit"),
    ("fit, 20 groups", TWENTY, "fit"),
    ("fit, 2 covariates", {}, "regress"),
    ("fit, weights, clusters and strata", DESIGN, "fit"),
    ("compare", {}, "compare"),
    ("invariance, 2 groups", {"group": "of_2"}, "invariance"),
    ("summary, with C2", {}, "summary"),
    ("summary, 2 groups", TWO, "summary"),
    *((name, {}, name) for name in ("item_fit", "local_dependence", "modification_indices")),
    ("save, load and score", {}, "score"),
    ("10 plausible values", {}, "plausible_values"),
    ("report", {}, "report"),
    ("dwls: fit", DWLS, "fit"),
    ("dwls: summary", DWLS, "summary"),
    ("dwls: fit, weights, clusters and strata", DWLS | DESIGN, "fit"),
    ("dwls: invariance, 2 groups", DWLS | {"group": "of_2"}, "invariance"),
]

# A command's {size} is the rows of its file, or the replications of its study.
READ, COLUMNS = Size(2_000, 20, 5, 2), 50
ENDINGS = (".csv", ".xlsx", ".sav", ".dta", ".xpt", ".rds", ".parquet")
MODEL = "{size}.csv --model model.txt"
COMMANDS = {
    **{f"fit, from {end}": f"fit {{size}}{end} --model model.txt" for end in ENDINGS},
    "fit --report --save": f"fit {MODEL} --report fit.html --save fit.json",
    "score --plausible-values 5": "score fit.json {size}.csv --plausible-values 5 --output pv.csv",
    "compare, with a design": f"compare {MODEL} --weights weight --cluster school",
    "invariance": f"invariance {MODEL} --group of_2",
}
REPLICATIONS = 20
CONDITION = "claims: null, categories: 5, distributions: normal, sample_sizes: 500"
TWO_FACTORS = "factors: 2, correlations: 0.4"
STUDIES = {
    "four links at two orders": f"{TWO_FACTORS}, quadrature: [3, 5]",
    "two groups, two models, C2": "populations: groups.txt, links: probit, quadrature: auto, "
    "fitted_models: [generating, equal], models: {equal: {group_equal: [loadings, thresholds]}}, "
    "measures: [c2, scores]",
    "dwls": f"{TWO_FACTORS}, estimators: dwls",
    "a user's function that calls dwls": f"{TWO_FACTORS}, estimators: 'mine.py:fit'",
}
FILES = {
    "mine.py": "import aqcfa\n\ndef fit(model, data):\n"
    "    return aqcfa.fit(model, data, estimator='dwls')\n",
    "groups.txt": "F =~ 0.6*y1 + 0.7*y2 + 0.8*y3 + 0.7*y4 + 0.6*y5 + 0.7*y6\nF ~ c(0, 0.4)*1\n",
}


def draw(size):
    """Return a model with a cross-loading on each further factor, and data with 20% missing."""
    import numpy as np
    import pandas as pd

    generator, (rows, items, categories, factors) = np.random.default_rng(size), size
    loadings = np.zeros((items, factors))
    loadings[range(items), np.arange(items) * factors // items] = generator.uniform(0.7, 1.5, items)
    loadings[np.arange(factors - 1) * items // factors, range(1, factors)] = 0.4
    traits = generator.multivariate_normal([0] * factors, 0.35 + 0.65 * np.eye(factors), rows)
    latent = traits @ loadings.T + generator.normal(
        generator.normal(0, 0.5, items), 1, (rows, items)
    )
    answers = np.searchsorted(np.linspace(-3, 3, categories + 1)[1:-1], latent) + 1.0
    answers[generator.random(answers.shape) < 0.2] = np.nan
    frame = pd.DataFrame(answers).add_prefix("x")
    lines = (
        f"F{f} =~ {' + '.join(frame.columns[column != 0])}" for f, column in enumerate(loadings.T)
    )
    return "\n".join(lines), frame.assign(
        **{f"of_{count}": generator.integers(count, size=rows) for count in (2, 20)},
        age=40 + 3 * traits[:, 0] + generator.normal(0, 10, rows),
        weight=generator.lognormal(0, 0.4, rows),
        school=np.arange(rows) // 25,
        region=np.arange(rows) // 250,
    )


def prepared(call, size, options, folder):
    """Return the function to time."""
    import aqcfa

    model, frame = draw(size)
    if call == "regress":
        model += "".join(f"\nF{f} ~ age + of_2" for f in range(size.factors))
    if call in ("fit", "regress", "compare", "invariance"):
        return partial(getattr(aqcfa, call, aqcfa.fit), model, frame, **options)
    fit = aqcfa.fit(model, frame, **options)

    def score():
        fit.save(folder / "fit.json")
        aqcfa.load(folder / "fit.json").scores(frame)

    return {
        "score": score,
        "report": partial(fit.report, folder / "fit.html"),
        "plausible_values": partial(fit.plausible_values, 10, seed=0),
    }.get(call) or getattr(fit, call)


def time_call(call, size, options, limit=MOST_SECONDS):
    with TemporaryDirectory() as folder:
        function, started = prepared(call, size, options, Path(folder)), perf_counter()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.alarm(limit)
        try:
            result, seconds = function(), perf_counter() - started
        except KeyboardInterrupt:
            return f"over {limit}"
    fits = getattr(result, "fits", {"": result}).values()
    failures = {getattr(fit, "status", "converged") for fit in fits} - {"converged"}
    return cell(seconds, resource.getrusage(resource.RUSAGE_SELF), *failures)


def cell(seconds, usage, *remarks):
    return " ".join([f"{seconds:.2f}", f"({usage.ru_maxrss / 1024:.0f})", *sorted(remarks)])


def in_a_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def time_library(word):
    for _, options, call in FEATURES:  # import, and load the kernels, for all the forks
        time_call(call, Size(1000, 6, 3, 2), options, limit=0)
    rows = []
    for size, options in FITS:
        title = ", ".join(f"{key}={value}" for key, value in options.items()) or "defaults"
        if word in f"fit {title} {size}":
            times = [in_a_process(time_call, "fit", s, options) for s in (size, size.tenfold())]
            rows.append([title, *size[1:], f"{size.rows:,}", *times])
    show(rows, ["fit", "items", "answers", "factors", "rows", "s (MB)", "ten times the rows"])
    sizes = USUAL, USUAL.tenfold(), WIDE
    rows = [
        [title, *(in_a_process(time_call, call, size, options) for size in sizes)]
        for title, options, call in FEATURES
        if word in f"call {title}"
    ]
    show(rows, ["call", *(f"{s.rows:,} × {s.items} items, {s.factors} factors" for s in sizes)])


def write_files(folder, size):
    import numpy as np
    import pyreadstat
    import rdata

    model, frame = draw(size)
    others = np.random.default_rng(0).integers(1, 6, (COLUMNS - frame.shape[1], size.rows))
    frame = frame.assign(**{f"v{k}": column for k, column in enumerate(others)}).astype(float)
    writers = {
        ".csv": partial(frame.convert_dtypes().to_csv, index=False),
        ".xlsx": partial(frame.to_excel, index=False),
        ".sav": partial(pyreadstat.write_sav, frame),
        ".dta": frame.to_stata,
        ".xpt": partial(pyreadstat.write_xport, frame),
        ".rds": partial(rdata.write_rds, data=frame),
        ".parquet": frame.to_parquet,
    }
    for ending in ENDINGS:
        writers[ending](folder / f"{size.rows}{ending}")
    (folder / "model.txt").write_text(model)


def time_command(folder, line, **environment):
    command, started = [Path(sys.executable).with_name("aqcfa"), *shlex.split(line)], perf_counter()
    quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
    process = subprocess.Popen(command, cwd=folder, env=os.environ | environment, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"aqcfa {line} failed"
    return cell(perf_counter() - started, usage)


def time_commands(word, folder):
    sizes, run = (READ, READ.tenfold()), partial(time_command, folder)
    if word not in "commands":
        return
    for size in sizes:
        in_a_process(write_files, folder, size)
    rows = [["--help", run("--help"), ""]]
    for title, line in COMMANDS.items():
        rows.append([title, *(run(line.format(size=size.rows)) for size in sizes)])
    first = run(f"fit {MODEL.format(size=READ.rows)}", NUMBA_CACHE_DIR=str(folder / "cache"))
    rows.append(["fit, compiling the kernels", first, ""])
    show(
        rows, [f"aqcfa, on {READ.items} of {COLUMNS} columns", *(f"{s.rows:,} rows" for s in sizes)]
    )


def time_studies(word, folder):
    counts, run, rows = (REPLICATIONS, 10 * REPLICATIONS), partial(time_command, folder), []
    for name, text in FILES.items():
        (folder / name).write_text(text)
    for k, (title, design) in enumerate(STUDIES.items()):
        if word in f"studies {title}":
            (folder / "study.yaml").write_text(f"{{{CONDITION}, {design}}}")
            line = "run --configfile study.yaml --config output=study{0}_{1} replications={1}"
            rows.append([f"run: {title}", *(run(line.format(k, count)) for count in counts)])
    if word in "studies":
        rows.append(["report, of the first", *(run(f"report study0_{count}") for count in counts)])
        dry = "run --dry-run --config replications={}"
        rows.append(["run --dry-run: the paper's study", *(run(dry.format(n)) for n in counts)])
    show(rows, ["aqcfa", *(f"{count} replications" for count in counts)])


def show(rows, headers):
    if rows:
        align = ["left", *["right"] * (len(headers) - 1)]
        print(tabulate(rows, headers, "pipe", colalign=align), end="\n\n", flush=True)


def main(word=""):
    # A command's peak memory starts from its parent's, so this process imports nothing large.
    library = get_context("fork").Process(target=time_library, args=[word])
    library.start()
    library.join()
    assert library.exitcode == 0
    with TemporaryDirectory() as folder:
        time_commands(word, Path(folder))
        time_studies(word, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
