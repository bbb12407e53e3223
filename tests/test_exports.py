"""Files as survey programs export them give the clean file's fit, or a message with the cause."""

import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_array_equal

import aqcfa
from aqcfa import DataError
from aqcfa.data.files import read_columns
from aqcfa.data.frames import continuous_from_frame, responses_from_frame
from aqcfa.data.origin import origin_of
from aqcfa.display.data import data_notes
from aqcfa.model.syntax import quoted

FOLDER = Path(__file__).parent / "exports"
CLEAN = pd.read_csv(FOLDER / "clean.csv")
ITEMS = list(CLEAN)
LINES = CLEAN.to_csv(index=False).splitlines()
WORDS = ["never", "rarely", "sometimes", "often", "always"]
NAMES = {"cp1252": "Ítem{}", "spaces": "Item {}", "hyphen": "PHQ-{}", "hindi": "चिंता{}"}

READ_CLEAN = {
    "backslash_quote.csv": "",
    "clean.csv": "Read as ascii text, separated by commas.",
    "header_comma_semicolon.csv": "separated by semicolons.",
    "label_row.csv": "16 text, separated by tabs. Passed over as labels under the header: line 2.",
    "latin1_label.dta": "",
    "leading_quote.tsv": "",
    **{f"names_{kind}.csv": "" for kind in NAMES},
    "sas.sas7bdat": "",
    "sas.xpt": "",
    "stray_quotes.tsv": "",
    "three_headers.csv": "labels under the header: line 2, 3.",
    "tibble.rds": "never (",
    "workspace.rda": '1 "never" (',
    "write_table.txt": "first cell was taken for its name",
}
REFUSED = {
    "comma_shift.csv": "Line 7 has 8 cells, and the header has 7. .* double quotes",
    "error_cell.xlsx": r"y2 has the spreadsheet error #REF! \(data row 4\)",
    "far_cell.xlsx": "column CQ and row 1,048,576.* stray cell",
    "labelled_dk.sav": 'as a non-response.* y4 has 6 "Don\'t know".*--missing=6',
    "matrix.rds": "holds no data frame",
    "minus_one.csv": "negative.* y1 has -1.*--missing=-1",
    "no_header.dat": "seems to have no header.*--names",
    "rownames_shift.csv": "R's row names.* trailing separator",
    "two_frames.rda": "survey, labelled .* all have",
    "zero_missing.csv": "out of order.* y1 has 0.*--missing=0",
}
DECLARED = [
    ("labelled_dk.sav", {"missing": 6}, 120, -610.602),
    ("labelled_dk_twin.sav", {}, 120, -610.602),
    ("minus_one.csv", {"missing": -1}, 117, -659.325),
    ("no_header.dat", {"names": "y1,y2,y3,y4"}, 120, -677.688),
    ("zero_missing.csv", {"missing": 0}, 600, -3328.594),
]


def fit(name, **options):
    pattern = NAMES.get(Path(name).stem.removeprefix("names_"), "y{}")
    items = (quoted(pattern.format(k)) for k in range(1, 5))
    return aqcfa.fit(f"F =~ {' + '.join(items)}", FOLDER / name, **options)


def test_every_file_has_a_case():
    covered = {*READ_CLEAN, *REFUSED, *(case[0] for case in DECLARED)}
    others = {"README.md", "make.R", ".gitattributes"}
    assert covered == {path.name for path in FOLDER.iterdir()} - others


@pytest.mark.parametrize(("name", "said"), READ_CLEAN.items())
def test_files_that_are_read(name, said):
    result = fit(name)
    assert (result.n, result.loglik) == (120, pytest.approx(-677.688, abs=1e-3))
    assert not said or said in " ".join(result.summary().split())


@pytest.mark.parametrize(("name", "cause"), REFUSED.items())
@pytest.mark.parametrize("estimator", ["aq", "ml"])
def test_files_that_are_refused(name, cause, estimator):
    with pytest.raises(DataError, match=cause):
        fit(name, estimator=estimator)


@pytest.mark.parametrize(("name", "options", "n", "loglik"), DECLARED)
def test_files_once_declared(name, options, n, loglik):
    result = fit(name, **options)
    assert (result.n, result.loglik) == (n, pytest.approx(loglik, abs=1e-3))


@pytest.fixture
def read(tmp_path):
    def reading(lines, *options, name="a.csv", encoding="utf-8", items=ITEMS):
        (tmp_path / name).write_text("\n".join(lines) + "\n", encoding=encoding)
        return responses_from_frame(read_columns(tmp_path / name, items, *options), items)

    return reading


def assert_rows(responses, expected=CLEAN):
    assert_array_equal(responses.patterns[responses.row_patterns] + 1, expected)


def with_notes(notes, lines=LINES, pattern="{note},{line}"):
    """Add a column, with these cells on these lines, counted from 1."""
    return [
        pattern.format(note=notes.get(number, "ok" if number > 1 else "note"), line=line)
        for number, line in enumerate(lines, 1)
    ]


LONG = LINES + LINES[1:] * 9
QUOTING = with_notes(dict.fromkeys(range(2, 400), '"a, b"'), LONG)


@pytest.mark.parametrize("pattern", ["{note},{line}", "{line},{note}"])
@pytest.mark.parametrize("note", ['"a, b"', '"1, 2\n\n3, 4, five"', '15" wide', "'tis", "a\0b"])
def test_an_odd_comment_far_down_moves_nothing(read, note, pattern):
    assert_rows(read(with_notes({900: note}, LONG, pattern)), pd.concat([CLEAN] * 10))


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (
            [*LINES[:9], "", LINES[9] + ",", *LINES[10:]],
            "Line 11 has 5 cells, and the header has 4",
        ),
        ([LINES[0], *(f"{line}," for line in LINES[1:] * 3), "1,2,3,4,5"], "Line 362 has 5 cells"),
        ([LINES[0], *(f"{line},1" for line in LINES[1:])], "each row has 5 cells"),
        (["id," + LINES[0], *(f"{k},{x},1" for k, x in enumerate(LINES[1:]))], "each row has 6"),
        (["id," + LINES[0], *LINES[1:]], "Line 2 has 4 cells, and the header has 5"),
        (with_notes({5: "one\ntwo"}, pattern="{line},{note},1"), "Line 5 has 5 cells"),
        ([*LINES, "1,2,3,", "1,2,3"], "Line 123 has 3 cells"),
        ([*QUOTING, '"fine,1,2,3,4', "ok,1,1,1,1", '15",1,2,3,4'], "quote on line 1202"),
        ([*QUOTING, '"fine,1,2,3,4', *["ok,1,1,1,1"] * 20_000], "quote on line 1202"),
        ([*LINES, ",".join(map(str, CLEAN.sum()))], "Data row 121 holds the totals"),
        ([*LINES, ",,,", "Total," + ",".join(map(str, CLEAN.sum()[1:]))], "122 holds the totals"),
        ([*LINES, ",".join(f"{mean:.2f}" for mean in CLEAN.mean())], "121 holds the means"),
        ([LINES[0], "Refused,Refused,Refused,Refused", *LINES[1:]], "y1 has Refused"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_rows_that_would_shift_or_vanish(read, lines, cause):
    with pytest.raises(DataError, match=cause):
        read(lines)


def test_totals_are_not_fitted_as_scores():
    scores = CLEAN + np.random.default_rng(1).normal(size=CLEAN.shape)
    assert continuous_from_frame(scores, ITEMS).n == 120
    with pytest.raises(DataError, match="Data row 121 holds the totals"):
        continuous_from_frame(pd.concat([scores, scores.sum().round(2).to_frame().T]), ITEMS)


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ([LINES[0], *(f"{line}," for line in LINES[1:])], "Each row ends in a separator"),
        ([LINES[0], *(f"{k},{x}" for k, x in enumerate(LINES[1:]))], "taken for its name"),
        (["Wave 2", "", "March", *LINES], "above the header: line 1, 3."),
        ([f"{LINES[0]},note", f"{LINES[1]},x", *LINES[2:]], "empty cells: line 3, 4,"),
    ],
)
def test_what_is_passed_over_is_reported(read, lines, said):
    assert_rows(responses := read(lines))
    assert said in data_notes(responses)[0]


def test_label_rows_above_worded_answers_and_beside_other_columns(tmp_path):
    worded = CLEAN.map(lambda code: WORDS[code - 1]).assign(group=["a", "b"] * 60)
    labels = pd.DataFrame([["Calm?", "Tense?", "Sad?", "Glad?", ""]], columns=worded.columns)
    pd.concat([labels, worded]).to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    frame = read_columns(tmp_path / "a.xlsx", ["group", *ITEMS])
    assert_rows(responses_from_frame(frame, ITEMS, levels=WORDS))
    assert frame["group"].tolist() == ["a", "b"] * 60
    assert origin_of(frame).label_rows == (4,)
    worded.to_csv(tmp_path / "a.csv")
    assert len(read_columns(tmp_path / "a.csv", ITEMS)) == 120


def test_names_must_fit_the_file(read):
    assert_rows(read(LINES[1:], None, ITEMS[::-1]), CLEAN[ITEMS[::-1]])
    for lines, names, cause in [
        (LINES, ITEMS, "this file has one"),
        (LINES[1:], ["id", *ITEMS], "Line 1 has 4 cells, and --names lists 5"),
        (with_notes({}, LINES)[1:], ITEMS, "Line 1 has 5 cells, and --names lists 4"),
        (LINES[1:], ["a", *ITEMS[1:]], "no column 'y1'. It is not listed in --names"),
    ]:
        with pytest.raises(DataError, match=cause):
            read(lines, None, names)


def test_options_that_do_not_apply_are_refused():
    with pytest.raises(DataError, match="names its columns itself"):
        fit("sas.xpt", names=ITEMS)
    with pytest.raises(DataError, match="no encoding 'utf-9'"):
        fit("clean.csv", encoding="utf-9")
    with pytest.raises(DataError, match="the data are a DataFrame"):
        aqcfa.fit("F =~ y1 + y2 + y3", CLEAN, encoding="utf-8")


def test_an_encoding_that_is_not_detected_is_named_as_the_cause(read):
    items = [f"不安{k}" for k in range(4)]
    lines = [",".join(items), *LINES[1:]]
    with pytest.raises(DataError, match=r"no column .* not UTF-8 .*--encoding"):
        read(lines, encoding="shift_jis", items=items)
    assert_rows(read(lines, "shift_jis", encoding="shift_jis", items=items))


def test_a_bad_byte_in_a_label_leaves_the_other_text_as_it_is(tmp_path):
    path, items = tmp_path / "a.sav", ["ängst", *ITEMS[1:]]
    table = CLEAN.set_axis(items, axis=1).assign(town="Köln")
    labels = {"ängst": {1: "größer"}}
    pyreadstat.write_sav(table, path, column_labels={"y2": "QQ x"}, variable_value_labels=labels)
    path.write_bytes(path.read_bytes().replace(b"QQ x", b"\xe9  x"))
    frame = read_columns(path, [*items, "town"])
    assert_rows(responses_from_frame(frame, items))
    assert (frame["town"][0], origin_of(frame).label("ängst", 1)) == ("Köln", "größer")


def test_spss_portable(tmp_path):
    pyreadstat.write_por(CLEAN, tmp_path / "a.por")
    assert_rows(responses_from_frame(read_columns(tmp_path / "a.por", ITEMS), ITEMS))


def test_further_columns_of_an_r_file_and_a_damaged_one(tmp_path):
    frame = read_columns(FOLDER / "tibble.rds", ["group", "age"])
    assert frame[:3].fillna({"group": "", "age": 0}).to_numpy().tolist() == [
        ["a", 20],
        ["é", 0],
        ["", 40],
    ]
    with pytest.raises(DataError, match=r"column 'matrix' .* several values"):
        read_columns(FOLDER / "tibble.rds", ["matrix"])
    (tmp_path / "a.rds").write_bytes((FOLDER / "tibble.rds").read_bytes()[:200])
    with pytest.raises(DataError, match="Cannot read"):
        read_columns(tmp_path / "a.rds", ITEMS)


def test_categoricals_and_an_item_as_the_index(tmp_path):
    worded = pd.Categorical.from_codes(CLEAN.y1 - 1, WORDS, ordered=True)
    numbered = pd.Categorical(CLEAN.y2, range(1, 6), ordered=True)
    table = CLEAN.assign(y1=worded, y2=numbered).set_index("y1")
    assert_rows(responses_from_frame(table, ITEMS))
    table.to_parquet(tmp_path / "a.parquet", row_group_size=7)
    assert_rows(
        responses := responses_from_frame(read_columns(tmp_path / "a.parquet", ITEMS), ITEMS)
    )
    assert "lacks the order of the categoricals y2," in data_notes(responses)[0]


@pytest.mark.parametrize("stated", [b"", b'<dimension ref="A1:XFD1048576" />'])
def test_a_sheet_is_measured_by_its_values(tmp_path, stated):
    def rewritten(source):
        with zipfile.ZipFile(source) as old, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new:
            for name in old.namelist():
                before, found, after = old.read(name).partition(b"<dimension ")
                new.writestr(name, before + (found and stated + after.partition(b">")[2]))
        return tmp_path / "b.xlsx"

    with pytest.raises(DataError, match="column CQ and row 1,048,576"):
        read_columns(rewritten(FOLDER / "far_cell.xlsx"), ITEMS)
    CLEAN.to_excel(tmp_path / "a.xlsx")
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    book.active["XFD1048576"].number_format = "0.00"
    book.save(tmp_path / "a.xlsx")
    assert_rows(responses_from_frame(read_columns(rewritten(tmp_path / "a.xlsx"), ITEMS), ITEMS))


@pytest.mark.parametrize(
    "levels",
    [
        'y1,Y2=never,rarely,sometimes,often,always,`y3`="a, b",c=1,d,e,f',
        '"a, b",c=1,d,e,f,y1=never,rarely,sometimes,often,always,y2=' + ",".join(WORDS),
    ],
)
def test_different_worded_scales(levels):
    table = CLEAN.copy()
    for item, scale in ("y1", WORDS), ("y2", WORDS), ("y3", ["a, b", "c=1", "d", "e", "f"]):
        table[item] = np.array(scale)[CLEAN[item] - 1]
    assert_rows(responses_from_frame(table, ITEMS, levels=levels))
