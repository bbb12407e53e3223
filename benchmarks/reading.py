"""Time reading and coding 100,000 rows of 20 items, in each kind of file.

    python benchmarks/reading.py [PYTHON]

PYTHON is the interpreter of another installed version, to compare with. Times are the least CPU
seconds of nine runs: three after a first one that imports, in each of three processes, which the
versions take in turn. The report is Markdown.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyreadstat
from tabulate import tabulate

ROWS, ITEMS = 100_000, 20

TIMER = """
import sys, time
from pathlib import Path
from aqcfa.data.files import read_columns
from aqcfa.data.frames import responses_from_frame
items, times = sys.argv[2:], []
for _ in range(4):
    start = time.process_time()
    responses_from_frame(read_columns(Path(sys.argv[1]), items), items)
    times.append(time.process_time() - start)
print(min(times[1:]))
"""


def write_files(folder):
    generator = np.random.default_rng(1)
    latent = 0.7 * generator.normal(size=(ROWS, 1)) + 0.7 * generator.normal(size=(ROWS, ITEMS))
    answers = 1 + np.searchsorted([-1.5, -0.5, 0.5, 1.5], latent)
    table = pd.DataFrame(answers, columns=[f"y{j}" for j in range(ITEMS)])
    table = table.mask(generator.random(table.shape) < 0.02)
    comments = generator.choice(["", "", "fine", "très bien, merci", "two\nlines"], ROWS)
    table.to_csv(folder / "plain.csv", index=False, float_format="%g")
    table.assign(note=comments).to_csv(folder / "comments.csv", float_format="%g")
    table.to_excel(folder / "a.xlsx", index=False)
    pyreadstat.write_sav(table, folder / "a.sav")
    table.to_stata(folder / "a.dta")
    table.to_parquet(folder / "a.parquet")
    return list(table)


def seconds(python, path, items):
    # The other version must not find this one on the path.
    environment = os.environ | ({} if python == sys.executable else {"PYTHONPATH": ""})
    command = [python, "-c", TIMER, path, *items]
    return float(subprocess.check_output(command, env=environment, cwd=path.parent))


def main(others):
    pythons = [sys.executable, *(str(Path(other).absolute()) for other in others)]
    with TemporaryDirectory() as folder:
        items = write_files(Path(folder))
        rows = []
        for path in sorted(Path(folder).iterdir()):
            turns = [[seconds(python, path, items) for python in pythons] for _ in range(3)]
            rows.append([path.name, *np.min(turns, axis=0)])
    print(tabulate(rows, ["File", "This version", *others], "pipe", floatfmt=".3f"))


if __name__ == "__main__":
    main(sys.argv[1:])
