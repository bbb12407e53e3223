"""Files and cells as people save them give the clean table's responses, or a message."""

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from examples import MIXED
from numpy.testing import assert_array_equal

import aqcfa
from aqcfa import DataError
from aqcfa.data import limits
from aqcfa.data.files import read_columns
from aqcfa.data.frames import responses_from_frame

CLEAN = MIXED.draw(120).dropna(how="all")
ITEMS = list(CLEAN)
WORDS = ["None", "Très peu", "Größtenteils", "Often, or so", "Always"]
WORDED = CLEAN.map(lambda code: WORDS[int(code) - 1], na_action="ignore")
PLAIN = CLEAN.assign(note="café, naïve; déjà vu").to_csv(index=False, float_format="%g")


def assert_clean(responses):
    clean = responses_from_frame(CLEAN, ITEMS)
    assert_array_equal(responses.patterns, clean.patterns)
    assert_array_equal(responses.counts, clean.counts)


def read(path, **coding):
    return responses_from_frame(read_columns(path, ITEMS), ITEMS, **coding)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", PLAIN.encode()),
        ("bom.CSV", PLAIN.replace("\n", "\r\n").encode("utf-8-sig")),
        ("mac.csv", PLAIN.replace("\n", "\r").encode()),
        ("windows.csv", PLAIN.encode("cp1252")),
        ("unicode.txt", CLEAN.to_csv(sep="\t").encode("utf-16")),
        ("european.csv", CLEAN.to_csv(sep=";", decimal=",", index=False).encode()),
        ("quoted.csv", CLEAN.to_csv(decimal=",", quoting=1).encode()),
        ("title.csv", f"Survey, wave 2; y1 is first\n\nsep=,\n{PLAIN}".encode()),
        ("gaps.csv", PLAIN.replace("\n", "\n\n,,,,,,,\n", 5).encode()),
        ("spaces.csv", CLEAN.to_csv(index=False).replace(",", " ,\u00a0").encode()),
        ("upper.csv", PLAIN.upper().encode()),
        ("r.csv", CLEAN.to_csv(na_rep="NA").encode()),
        ("aligned.dat", CLEAN.to_string(index=False, na_rep=".").encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_text_files(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert_clean(read(tmp_path / name))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_worded_answers(tmp_path, encoding):
    WORDED.assign(y2=" " + WORDED.y2.str.lower()).to_csv(tmp_path / "a.csv", encoding=encoding)
    responses = read(tmp_path / "a.csv", levels=WORDS)
    assert_clean(responses)
    assert responses.categories[3] == tuple(WORDS)
    assert responses.unused["y2"] == tuple(WORDS[3:])
    with pytest.raises(DataError, match=r"y1 is .* not a number.*order of text is unknown"):
        read(tmp_path / "a.csv")


def test_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        pd.DataFrame({"item": ITEMS}).to_excel(writer, sheet_name="codebook")
        CLEAN.to_excel(writer, sheet_name="data", startrow=3, startcol=2)
        writer.sheets["data"]["A1"] = "Survey"
    assert_clean(read(tmp_path / "a.xlsx"))
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    book.copy_worksheet(book["data"])
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(DataError, match=r"sheets data, data Copy .* all have"):
        read(tmp_path / "a.xlsx")


def test_spss_codes_not_labels_and_user_missing_values(tmp_path):
    pyreadstat.write_sav(
        CLEAN.fillna({"y1": 9, "y2": 97, "y3": 99}).rename(columns=str.upper),
        tmp_path / "a.sav",
        variable_value_labels={"Y4": dict(enumerate(WORDS, 1))},
        missing_ranges={"Y1": [9], "Y2": [{"lo": 95, "hi": 99}], "Y3": [{"lo": 95, "hi": 99}]},
    )
    assert_clean(read(tmp_path / "a.sav"))


def test_stata_and_parquet(tmp_path):
    CLEAN.to_stata(tmp_path / "a.dta", value_labels={"y2": {1: "z", 2: "y", 3: "x"}})
    WORDED.astype(pd.CategoricalDtype(WORDS, ordered=True)).to_parquet(tmp_path / "a.parquet")
    assert_clean(read(tmp_path / "a.dta"))
    assert_clean(read(tmp_path / "a.parquet"))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", PLAIN.replace("y3", "y_3"), "no column 'y3'. Did you mean 'y_3'"),
        ("a.csv", PLAIN.split("\n", 1)[1], "no column 'y1'"),
        ("a.csv", "y1\n1\n2\n", "no column 'y2'"),
        ("a.csv", PLAIN.replace("note", "y1"), "more than one column named 'y1'"),
        ("a.csv", PLAIN + "1,0,1,1,1,1,1,1,x\n", "has 9 cells, and the header has 8"),
        ("a.dat", CLEAN.to_string(index=False, na_rep=""), "has 5 cells, and the header has 7"),
        (
            "a.csv",
            PLAIN + '1,1,1,1,1,1,1,"open\n1,1,1,1,1,1,1,x\n',
            r"quote on line \d+ is not closed",
        ),
        ("a.pdf", PLAIN, "no known kind"),
        *((f"a.{kind}", PLAIN, "Cannot read") for kind in ("xlsx", "sav", "dta", "parquet")),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content, encoding="utf-8")
    with pytest.raises(DataError, match=cause):
        read(tmp_path / name)


def test_files_past_a_limit_are_refused_unread(tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as sparse:
        sparse.truncate(limits.MOST_TEXT_BYTES + 1)
    with pytest.raises(DataError, match="limit for its kind is 500 MB"):
        read(tmp_path / "huge.csv")
    CLEAN.to_parquet(tmp_path / "a.parquet")
    monkeypatch.setattr(limits, "MOST_CELLS", 100)
    with pytest.raises(DataError, match="limit of 100 answers"):
        read(tmp_path / "a.parquet")


def with_codes(*scales):
    """Make an item for each scale; its earlier codes are the more frequent."""
    columns = {f"y{j + 1}": np.resize([*s, *s[:3], *s[:2]], 60) for j, s in enumerate(scales)}
    return pd.DataFrame(columns)


FIVE = [3, 2, 4, 1, 5]


@pytest.mark.parametrize(
    ("scales", "named"),
    [
        ([FIVE, FIVE, [*FIVE, 9]], "y3 has 9\\."),
        ([FIVE, [*FIVE, 8], FIVE], "y2 has 8\\."),
        ([[*FIVE, 99]] * 3, "y1 has 99; y2 has 99; y3 has 99"),
        ([[9, *FIVE, -9]] * 3, "y1 has -9, 9;.*--missing=-9,9"),
        ([[*FIVE, 97, 98, 99]] * 3, "y1 has 97, 98, 99"),
        ([[*FIVE, 10, 90, 99]] * 3, "y1 has 10, 90, 99"),
        ([[1, 2, 3, 6]] * 3, "y1 has 6"),
        ([[0, 1, 50]] * 3, "y1 has 50"),
        ([[0, 1, 9]] * 3, "y1 has 9"),
        ([FIVE, FIVE, [*FIVE, 55]], "y3 has 55"),
        ([FIVE, FIVE, [-9, -8]], "y3 has -9, -8"),
        ([FIVE, FIVE, [1, 99]], "y3 has 99"),
        ([[*FIVE, 9], FIVE, FIVE, list(range(11))], "share: y1 has 9\\."),
        ([[10, 20, 30, 99]] * 3, "y1 has 99"),
    ],
)
def test_stray_codes_are_refused_by_item_and_code(scales, named):
    frame = with_codes(*scales)
    with pytest.raises(DataError, match=named):
        responses_from_frame(frame, list(frame))


@pytest.mark.parametrize(
    "scales",
    [
        [FIVE, FIVE, [*FIVE, 7]],
        [FIVE, FIVE, [0, 1], list(range(11))],
        [[-2, -1, 0, 1, 2]] * 3,
        [[-1, 1]] * 3,
        [list(range(1, 10))] * 3,
        [[1, 2, 5, 10, 20]] * 3,
        [[0, 25, 50, 75, 100]] * 3,
        [FIVE, FIVE, [10, 20, 30]],
        [FIVE, FIVE, [1, 5]],
        [FIVE, FIVE, [-3, -2, -4, -1, -5]],
    ],
)
def test_other_codes_are_answers(scales):
    frame = with_codes(*scales)
    found = responses_from_frame(frame, list(frame)).categories
    assert [list(map(int, own)) for own in found] == [sorted(scale) for scale in scales]


def test_a_stray_may_be_declared_missing_or_a_level():
    frame = CLEAN.fillna(9)
    assert_clean(responses_from_frame(frame, ITEMS, missing=["9"]))
    assert responses_from_frame(frame, ITEMS, levels=[1, 2, 3, 4, 5, 9]).categories[0][-1] == "9"
    with pytest.raises(DataError, match=r"y1 is '9' .* not among its levels"):
        responses_from_frame(frame, ITEMS, levels=[1, 2, 3, 4, 5])


def test_levels_by_item_and_beside_numbers():
    frame = CLEAN.assign(y2=WORDED.y2.fillna("Don't know"))
    assert_clean(responses_from_frame(frame, ITEMS, ["don't know"], {"y2": WORDS}))
    assert_clean(responses_from_frame(frame, ITEMS, ["don't know"], WORDS))


@pytest.mark.parametrize(
    "missing", ["6,7", "6-7", ["6", 7.0], range(6, 8), dict.fromkeys(ITEMS, "6,7")]
)
def test_ways_to_declare_missing_codes(missing):
    assert_clean(responses_from_frame(CLEAN.fillna({"y1": 6}).fillna(7), ITEMS, missing))


def test_ways_to_declare_levels():
    assert_clean(responses_from_frame(6 - CLEAN, ITEMS, levels="5, 4,3,2,1"))
    assert_clean(responses_from_frame(6 - CLEAN, ITEMS, levels=reversed(range(1, 6))))
    with pytest.raises(DataError, match="A set has no order"):
        responses_from_frame(WORDED, ITEMS, levels=set(WORDS))


def test_reversing_equals_recoding():
    options = {"link": "loglog", "quadrature": 3}
    data = MIXED.draw(400)
    fit = aqcfa.fit(MIXED.text, data, reverse="Y6", **options)
    recoded = aqcfa.fit(MIXED.text, data.assign(y6=3 - data.y6), **options)
    assert fit.loglik == pytest.approx(recoded.loglik, abs=1e-8)
    assert fit.parameters.query("lhs == 'y6'").rhs.tolist() == ["2|1"]
    with pytest.raises(DataError, match="reverse: the model has no item 'y66'"):
        aqcfa.fit(MIXED.text, data, reverse=["y66"])
