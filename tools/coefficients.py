"""Print the coefficients that `aqcfa.kernels.special` uses, and their errors.

Mills's ratio is fitted on [0, inf) by a rational function whose denominator has one degree more.
Each round solves a linear least-squares problem and moves weight to the worst points (Lawson).
"""

import mpmath as mp

DEGREES = {"double": (10, 9), "single": (5, 4)}  # of the exponential, and of the ratio
POINTS = 300
ROUNDS = 25


def mills_ratio(x):
    return mp.sqrt(mp.pi / 2) * mp.exp(x * x / 2) * mp.erfc(x / mp.sqrt(2))


def fit_exponential(degree):
    reach = mp.log(2) / 2
    series, error = mp.chebyfit(
        lambda x: mp.hyp1f1(1, 2, x), [-reach, reach], degree + 1, True, asc=False
    )
    print("expm1(x) / x", [float(c) for c in series])
    print("largest error", float(error))


def fit_mills_ratio(degree):
    grid = [4 * mp.tan(mp.pi * (i + 0.5) / (2 * POINTS)) ** 2 for i in range(POINTS)]
    exact = [mills_ratio(x) for x in grid]
    bottoms = [(1 + x) ** (degree + 1) for x in grid]
    weights = [mp.mpf(1)] * POINTS
    for turn in range(ROUNDS):
        rows, targets = [], []
        for x, value, bottom, weight in zip(grid, exact, bottoms, weights, strict=True):
            size = mp.sqrt(weight) / bottom
            powers = [size * x**k for k in range(degree + 2)]
            rows.append([p / value for p in powers[:-1]] + [-p for p in powers[:-1]])
            targets.append(powers[-1])
        design = mp.matrix(rows)
        solution = list(mp.lu_solve(design.T * design, design.T * mp.matrix(targets)))
        numerator = solution[degree::-1]
        denominator = [1, *solution[:degree:-1]]
        bottoms = [mp.polyval(denominator, x, asc=False) for x in grid]
        errors = [
            abs(mp.polyval(numerator, x, asc=False) / bottom / value - 1)
            for x, bottom, value in zip(grid, bottoms, exact, strict=True)
        ]
        if turn >= 5:
            weights = [w * e / max(errors) for w, e in zip(weights, errors, strict=True)]
    print("numerator  ", [float(c) for c in numerator])
    print("denominator", [float(c) for c in denominator])
    print("largest relative error", float(max(errors)))


if __name__ == "__main__":
    mp.mp.dps = 80
    for precision, (of_exponential, of_ratio) in DEGREES.items():
        print(f"In {precision} precision:")
        fit_exponential(of_exponential)
        fit_mills_ratio(of_ratio)
