"""The items, models and samples of the paper's PISA application."""

COUNTRY = "TUR"
SCALES = {
    "ST214": [f"ST214Q0{number}HA" for number in (1, 2, 3, 6)],
    "ST216": [f"ST216Q0{number}HA" for number in range(1, 7)],
    "ST217": [f"ST217Q0{number}HA" for number in range(1, 6)],
}
ITEMS = [item for items in SCALES.values() for item in items]
MISSING_CODES = (95, 97, 98, 99)
# By number of categories: what the answers 1 to 5 become.
RECODINGS = {3: (1, 1, 2, 3, 3), 5: (1, 2, 3, 4, 5)}
FACTORS = (2, 3)
SAMPLE_SIZES = (200, 500, 1000)
ORDERS = (5, 8)
SAMPLING = {"weights": "W_FSTUWT", "cluster": "CNTSCHID", "strata": "STRATUM"}
SEX, SEXES = "ST004D01T", (1, 2)  # female, male
BACKGROUND = [*SAMPLING.values(), SEX]  # a file need not have these columns
BY_SEX = (3, 5)  # the factors and categories of the model whose invariance is tested
TABLES = ("descriptives", "skewness", "fit", "draws", "wins", "whole")


def model(factors: int) -> str:
    return "\n".join(f"{scale} =~ {' + '.join(SCALES[scale])}" for scale in list(SCALES)[:factors])
