"""Workbooks, and the files of SPSS, Stata, SAS, R and Arrow."""

import datetime
import shutil
import subprocess
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest
import rdata
import xlwt
from pandas.testing import assert_frame_equal

import umgpy as umg
from umgpy.data.writing import write_table

CLEAN = pd.DataFrame({"score": [2.5, np.nan, 1.234, 7.0], "school": [1, 1, 2, 2], "sex": ["F", "M", "M", "F"]})
ROWS = [list(CLEAN), [2.5, 1, "F"], [None, 1, "M"], [1.234, 2, "M"], [7, 2, "F"]]


def write_xls(frame, path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for down, row in enumerate([frame.columns, *frame.to_numpy()]):
        for across in np.flatnonzero(pd.notna(row)).tolist():
            sheet.write(down, across, row[across])
    book.save(str(path))


WRITERS = {
    ".xls": write_xls,
    ".ods": lambda frame, path: frame.to_excel(path, index=False),
    ".xlsx": lambda frame, path: frame.to_excel(path, index=False),
    ".sav": pyreadstat.write_sav,
    ".zsav": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    ".por": pyreadstat.write_por,
    ".dta": lambda frame, path: frame.to_stata(path, write_index=False),
    ".xpt": pyreadstat.write_xport,
    ".rds": lambda frame, path: rdata.write_rds(path, frame.astype({"sex": object})),
    ".RData": lambda frame, path: rdata.write_rda(path, {"pupils": frame.astype({"sex": object})}),
    ".parquet": lambda frame, path: frame.set_axis(frame.index % 2).to_parquet(path),
    ".feather": lambda frame, path: frame.to_feather(path),
}


@pytest.mark.parametrize("ending", WRITERS)
def test_format_reads_as_the_clean_frame(tmp_path, ending):
    path = tmp_path / f"é d{ending}"
    WRITERS[ending](CLEAN, path)
    assert_frame_equal(umg.read_data(path).rename(columns=str.lower), CLEAN)
    assert_frame_equal(umg.read_data(path, columns=["Sex", "score"]).rename(columns=str.lower), CLEAN[["score", "sex"]])
    coded = umg.read_data(path, na=[7, 2, "F"]).rename(columns=str.lower)
    assert_frame_equal(coded, CLEAN.mask(CLEAN.isin([7, 2, "F"])))


@pytest.mark.parametrize("ending", [*WRITERS, ".sas7bdat", ".xlsb"])
@pytest.mark.parametrize("content", [b"", b"y,x\n1,2\n" * 100])
def test_a_file_of_another_format_is_refused(tmp_path, ending, content):
    (tmp_path / f"d{ending}").write_bytes(content)
    with pytest.raises(umg.FileError, match="Cannot read"):
        umg.read_data(tmp_path / f"d{ending}")


@pytest.mark.parametrize("ending", [".sav", ".dta", ".xpt", ".rds", ".parquet"])
def test_a_cut_file_is_not_read_as_a_shorter_one(tmp_path, ending):
    path = tmp_path / f"d{ending}"
    WRITERS[ending](pd.concat([CLEAN] * 500, ignore_index=True), path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4 | 1])
    with pytest.raises(umg.FileError):
        umg.read_data(path)


def workbook(tmp_path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "d.xlsx")
    return tmp_path / "d.xlsx"


def test_sheet_as_people_lay_it_out(tmp_path):
    rows = [["Study of 2024"], [], [" score", None, "school ", "sex"], [2.5, None, "1", "F "], []]
    rows += [["#N/A", None, 1, " M"], [1.234, None, 2, "M"], [7, None, 2, "F"]]
    path = workbook(tmp_path, notes=[["Collected in"], [2024]], data=[[None, *row] for row in rows], empty=[])
    assert_frame_equal(umg.read_data(path), CLEAN)


def test_cells_of_a_sheet(tmp_path):
    rows = [["id", "x", "y", "day", "ok"], ["01", "2,5", ".", datetime.date(2024, 2, 1), True], [1, 3, 4, None, False]]
    frame = umg.read_data(workbook(tmp_path, data=rows))
    assert frame[["id", "x", "ok"]].to_dict("list") == {"id": ["01", "1"], "x": [2.5, 3], "ok": [True, False]}
    assert frame["y"].isna().tolist() == [True, False]
    assert frame["day"][0] == pd.Timestamp("2024-02-01")


def test_a_row_of_units_in_a_sheet(tmp_path):
    path = workbook(tmp_path, data=[ROWS[0], ["points", "number"], *ROWS[1:]])
    with pytest.raises(umg.FileError, match=r"row 2 holds words.*skip=1"):
        umg.read_data(path)
    assert_frame_equal(umg.read_data(path, skip=1), CLEAN)


def test_a_merged_cell_stands_for_each_of_its_rows(tmp_path):
    path = workbook(tmp_path, data=ROWS)
    book = openpyxl.load_workbook(path)
    book.active.merge_cells("B4:B5")
    book.save(path)
    assert_frame_equal(umg.read_data(path), CLEAN)


def test_merged_cells_of_an_open_document(tmp_path):
    pupils = pd.DataFrame({"school": list("AAABB"), "room": [1, 1, 2, 3, 3], "seat": range(5), "y": [0.5, 1, 2, 3, 5]})
    with pd.ExcelWriter(tmp_path / "d.ods", engine="odf") as book:
        pd.DataFrame({"note": ["draft"]}).to_excel(book, sheet_name="notes")
        pupils.set_index(["school", "room", "seat"]).to_excel(book, sheet_name="pupils", startrow=3, startcol=2)
    assert_frame_equal(umg.read_data(tmp_path / "d.ods"), pupils)


def test_several_sheets_of_data(tmp_path):
    path = workbook(tmp_path, schools=[["school", "size"], [1, 80], [2, 90], [3, 70]], pupils=ROWS)
    with pytest.raises(umg.FileError, match=r"'schools' and 'pupils'.*sheet="):
        umg.read_data(path)
    for options in ({"sheet": "Pupils"}, {"sheet": 2}, {"sheet": "2"}, {"columns": list(CLEAN)}):
        assert_frame_equal(umg.read_data(path, **options), CLEAN)
    for sheet in (0, 3, "pupil"):
        with pytest.raises(umg.FileError, match="no sheet"):
            umg.read_data(path, sheet=sheet)


def test_spss_labels_and_declared_missing_codes(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"region": [1.0, 2, 9], "score": [-99, 3.5, 998], "code": ["a ", "x", ""]}),
        tmp_path / "d.sav",
        column_labels={"score": "Reading score"},
        variable_value_labels={"region": {1: "North", 2: "South", 9: "Refused"}, "code": {"a": "Agreed", "x": "Lost"}},
        missing_ranges={"region": [9], "score": [-99, {"lo": 990, "hi": 999}], "code": ["x"]},
    )
    frame = umg.read_data(tmp_path / "d.sav")
    expected = {"region": [1, 2, np.nan], "score": [np.nan, 3.5, np.nan], "code": ["a", None, None]}
    assert_frame_equal(frame, pd.DataFrame(expected))
    assert frame.attrs == {
        "variable_labels": {"score": "Reading score"},
        "value_labels": {"region": {1: "North", 2: "South"}, "code": {"a": "Agreed"}},
    }
    assert umg.read_data(tmp_path / "d.sav", na=2).attrs["value_labels"]["region"] == {1: "North"}


def test_stata_labels_and_missing_codes(tmp_path):
    pyreadstat.write_dta(
        pd.DataFrame({"region": [1, 2, "a"]}),
        tmp_path / "d.dta",
        column_labels=["Region of birth"],
        variable_value_labels={"region": {1: "North", 2: "South", "a": "Refused"}},
        missing_user_values={"region": ["a"]},
    )
    frame = umg.read_data(tmp_path / "d.dta")
    assert_frame_equal(frame, pd.DataFrame({"region": [1, 2, np.nan]}))
    assert frame.attrs["value_labels"] == {"region": {1: "North", 2: "South"}}
    assert frame.attrs["variable_labels"] == {"region": "Region of birth"}


needs_r = pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")


def run_r(script, folder, package="base"):
    script = f'if (!nzchar(system.file(package = "{package}"))) quit(status = 77)\n{script}'
    ran = subprocess.run(["Rscript", "-"], input=script, text=True, cwd=folder, check=False)
    if ran.returncode == 77:
        pytest.skip(f"R lacks {package}")
    ran.check_returncode()


@needs_r
def test_sas_data_with_a_catalogue(tmp_path, monkeypatch):
    script = """
    d <- data.frame(region = c(1, 2, NA), home = c(2, 2, 1), sex = c("f", "", "\\u00e9"))
    attributes(d$region) <- list(label = "Region", format.sas = "REGION")
    attr(d$home, "format.sas") <- "region8"
    suppressWarnings(haven::write_sas(d, "d.sas7bdat"))
    """
    run_r(script, tmp_path, "haven")
    frame = umg.read_data(tmp_path / "d.sas7bdat")
    assert_frame_equal(frame, pd.DataFrame({"region": [1, 2, np.nan], "home": [2, 2, 1], "sex": ["f", None, "é"]}))
    assert frame.attrs == {"variable_labels": {"region": "Region"}}
    # No library offers to write a catalogue, so its reader is stood in for.
    regions = {1.0: "North", 2.0: "South"}
    (tmp_path / "formats.sas7bcat").touch()
    monkeypatch.setattr(
        pyreadstat, "read_sas7bcat", lambda _: (None, SimpleNamespace(value_labels={"REGION": regions}))
    )
    assert umg.read_data(tmp_path / "d.sas7bdat").attrs["value_labels"] == {"region": regions, "home": regions}


@needs_r
def test_long_ids_saved_by_r(tmp_path):
    run_r(
        'saveRDS(data.frame(id = bit64::as.integer64(c("9007199254740993", NA, "0", "-1"))), "d.rds")',
        tmp_path,
        "bit64",
    )
    assert umg.read_data(tmp_path / "d.rds")["id"].tolist() == [2**53 + 1, pd.NA, 0, -1]


@needs_r
def test_a_workspace_saved_by_r(tmp_path):
    script = """
    d <- data.frame(id = 1:3, n = c(1L, NA, 3L), ok = c(TRUE, NA, FALSE), word = c("caf\\u00e9 ", NA, "NA"),
                    grade = factor(c("low", NA, "high"), c("low", "high"), ordered = TRUE),
                    day = as.Date(c("2024-02-01", NA, "2024-02-03")))
    d$z <- scale(1:3)
    d$region <- structure(c(1, 2, 9), label = "Region", labels = c(North = 1, South = 2, Refused = 9), na_values = 9,
                          class = c("haven_labelled_spss", "haven_labelled", "vctrs_vctr", "double"))
    attr(d, "variable.labels") <- c(n = "Siblings")
    other <- data.frame(x = 1:2); fit <- lm(z ~ id, d); f <- function(x) x
    save.image("all.RData")
    """
    run_r(script, tmp_path)
    with pytest.raises(umg.FileError, match="member="):
        umg.read_data(tmp_path / "all.RData")
    frame = umg.read_data(tmp_path / "all.RData", member="d")
    expected = {
        "id": [1, 2, 3],
        "n": [1, np.nan, 3],
        "ok": pd.array([True, None, False]),
        "word": ["café", None, "NA"],
        "grade": pd.Categorical(["low", None, "high"], ["low", "high"], ordered=True),
        "z": [-1, 0, 1],
        "region": [1, 2, np.nan],
    }
    assert_frame_equal(frame.drop(columns="day"), pd.DataFrame(expected))
    assert frame["day"][0] == pd.Timestamp("2024-02-01")
    assert frame.attrs == {
        "variable_labels": {"n": "Siblings", "region": "Region"},
        "value_labels": {"region": {1: "North", 2: "South"}},
    }
    assert umg.read_data(tmp_path / "all.RData", columns=["x"]).shape == (2, 1)


def test_parquet_keeps_digits_order_and_a_named_index(tmp_path):
    table = pa.table({"id": [2**53 + 1, None], "pay": [Decimal("1.50"), Decimal("2.25")]})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    frame = umg.read_data(tmp_path / "a.parquet")
    assert frame["id"][0] == 2**53 + 1
    assert frame["pay"].dtype == float
    graded = pd.DataFrame({"grade": pd.Categorical(["high", "low"], ["low", "high"], ordered=True), "school": [7, 3]})
    graded.set_index("school").to_parquet(tmp_path / "b.parquet")
    assert_frame_equal(umg.read_data(tmp_path / "b.parquet"), graded)
    pd.DataFrame({"y": [1.5, 2.5, 3.5], "school": [1, 2, 3]}).set_index("school").to_parquet(tmp_path / "c.parquet")
    assert umg.read_data(tmp_path / "c.parquet")["school"].tolist() == [1, 2, 3]


def test_the_order_of_rows_does_not_order_a_polars_categorical(tmp_path):
    pl.DataFrame({"ok": pl.Series(["yes", None, "no"], dtype=pl.Categorical)}).write_parquet(tmp_path / "d.parquet")
    assert_frame_equal(umg.read_data(tmp_path / "d.parquet"), pd.DataFrame({"ok": pd.Categorical(["yes", None, "no"])}))


RISKY = pd.DataFrame({"=name": ["=1+1", "+a", "-b", " @c", "x;=2", "é"], "estimate": [-1.5, 0.1, np.nan, np.inf, 2, 3]})


def test_text_stays_text_in_a_workbook(tmp_path):
    names, estimates = openpyxl.load_workbook(write_table(RISKY, tmp_path / "t.xlsx")).active.columns
    assert [(cell.data_type, cell.value) for cell in names] == [("s", text) for text in ["=name", *RISKY["=name"]]]
    assert [cell.value for cell in estimates[1:]] == [-1.5, 0.1, None, "inf", 2, 3]


@pytest.mark.parametrize(("ending", "separator"), [(".csv", ","), (".tsv", "\t")])
def test_text_stays_text_in_a_text_table(tmp_path, ending, separator):
    back = pd.read_csv(write_table(RISKY, tmp_path / f"t{ending}"), sep=separator)
    assert back["'=name"].tolist() == ["'=1+1", "'+a", "'-b", "' @c", "x;=2", "é"]
    assert back["estimate"].equals(RISKY["estimate"])


def test_a_table_needs_a_known_ending(tmp_path):
    with pytest.raises(umg.ArgumentError, match="xlsx"):
        write_table(RISKY, tmp_path / "t.doc")
