"""Time this version against another that is installed elsewhere, on one core.

    python benchmarks/against_release.py PYTHON [ESTIMATOR ...]

PYTHON is the other version's interpreter. Each version runs in a process that stays alive, and
they take turns, so a busy machine slows both alike. Times are median CPU milliseconds of a fit
with its parameter table, and but for quadrature its measures. The report is Markdown.
"""

import os
import pickle
import subprocess
import sys
from itertools import count
from statistics import median
from time import process_time

CONDITIONS = ["f2_r0.4_c3_normal_n500", "f3_r0.7_c5_normal_n1000"]
METHODS = {
    "aq": {"quadrature": 5},
    "gh": {"estimator": "gh", "quadrature": 11},
    **{name: {"estimator": name} for name in ("dwls", "uls", "wls", "ml")},
    "mlm": {"estimator": "ml", "robust": True},
}
TURNS, FITS_IN_A_TURN = 31, 3


def serve():
    """Answer each request with the seconds of one fit. Both versions run this."""
    import pandas as pd

    import aqcfa

    texts = count()
    while sys.stdin.buffer.peek():
        model, columns, options, is_new = pickle.load(sys.stdin.buffer)
        frame, seconds = pd.DataFrame(columns), []
        for _ in range(FITS_IN_A_TURN):
            started = process_time()
            fit = aqcfa.fit(f"{model} # {next(texts)}" if is_new else model, frame, **options)
            assert fit.parameters["se"].notna().all()
            assert "quadrature" in options or fit.measures["chisq"] > 0
            seconds.append(process_time() - started)
        print(median(seconds), flush=True)


def ask(server, *request):
    pickle.dump(request, server.stdin)
    server.stdin.flush()
    return float(server.stdout.readline())


def main(python, *methods):
    import peers  # it limits the threads, of the servers too
    from tabulate import tabulate

    elsewhere = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    rows = []
    with (
        subprocess.Popen([sys.executable, __file__], **pipes) as ours,
        subprocess.Popen([python, __file__], env=elsewhere, **pipes) as theirs,
    ):
        for name in CONDITIONS:
            condition = peers.STUDY.conditions[name]
            columns = peers.draw(condition).to_dict("list")
            for method in methods or METHODS:
                rows.append([name, method])
                for is_new in (False, True):
                    request = condition.model, columns, METHODS[method], is_new
                    turns = [(ask(ours, *request), ask(theirs, *request)) for _ in range(TURNS)]
                    rows[-1] += [1000 * median(times) for times in zip(*turns, strict=True)]
                    rows[-1].append(median(this / other for this, other in turns))
    headers = ["condition", "estimator", "this (ms)", "other (ms)", "ratio"]
    headers += ["this, new model", "other, new model", "ratio"]
    print(tabulate(rows, headers, "pipe", floatfmt=".2f"))
    print(f"\n{peers.machine('numpy', 'pandas')}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else serve()
