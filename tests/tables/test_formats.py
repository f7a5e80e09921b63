"""Workbooks, Parquet, Stata, SAS, SPSS and JSON Lines."""

import datetime
import decimal
import gzip
import io
import re
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest

from selective_eval import InputError, read_table
from selective_eval.tables.stata import stata_value_labels

TABLE = pd.DataFrame(
    {
        "judge": [7.0, 12.0, np.nan],
        "code": ["007", "7", "08"],
        "ratio": [1.234, 0.0, np.nan],
        "filed": pd.to_datetime(["2024-01-02", "2024-03-04", None]),
    }
)
WRITERS = {
    "xlsx": lambda table, path: table.to_excel(path, index=False),
    "parquet": lambda table, path: table.set_axis([5, 3, 9]).to_parquet(path),
    "dta": lambda table, path: table.to_stata(path, write_index=False),
    "new.dta": lambda table, path: table.to_stata(path, write_index=False, version=118),
    "jsonl": lambda table, path: table.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
    "json": lambda table, path: table.to_json(path, orient="records", indent=2, date_format="iso"),
    "sav": lambda table, path: pyreadstat.write_sav(table, str(path)),
    "xpt": lambda table, path: pyreadstat.write_xport(table, str(path)),
}


@pytest.fixture
def saved(tmp_path):
    def save(suffix, table=TABLE):
        path = tmp_path / f"table.{suffix}"
        WRITERS[suffix](table, path)
        return path.read_bytes()

    return save


def workbook(merge=(), hidden=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cells in merge:
            sheet.merge_cells(cells)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def parquet(**columns):
    pyarrow.parquet.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_same_table(read, saved, plain, suffix, pack):
    assert plain(read(pack(saved(suffix)), text_columns=["judge"])) == {
        "judge": ["7", "12", None],
        "code": ["007", "7", "08"],
        "ratio": [1.234, 0, None],
        "filed": [pd.Timestamp("2024-01-02"), pd.Timestamp("2024-03-04"), None],
    }


@pytest.mark.parametrize("lost", [0.02, 0.3, 0.7])
@pytest.mark.parametrize("suffix", WRITERS)
def test_a_truncated_file_is_refused(refusal, saved, suffix, lost):
    content = saved(suffix, pd.concat([TABLE] * (1 if suffix == "parquet" else 30)))
    assert refusal(content[: int(len(content) * (1 - lost)) - 3]).startswith("log.csv: ")


def test_a_missing_extra_names_its_install_command(refusal, saved, monkeypatch):
    content = saved("sav")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    assert "pip install pyreadstat" in refusal(content)


def test_the_sheet_is_chosen_or_asked_for(read, refusal, notices):
    content = workbook(Notes=[["About"], ["Loans"]], Old=[["x"], [1]], New=[["x", "y"], [2, 3]])
    assert "'Old', 'New'. Choose one with --sheet" in refusal(content, columns=["x"])
    assert "Read the sheet 'New'" in notices(read(content, columns=["x", "y"]))
    assert [read(content, sheet=sheet).x[0] for sheet in ("old", 3, "2")] == [1, 2, 1]
    assert "Did you mean 'New'?" in refusal(content, sheet="Neww")


def test_empty_and_hidden_sheets_are_passed_over(read):
    assert read(workbook(A=[["x"], [1]], B=[["x"], [2]], C=[], hidden=["B"])).x[0] == 1


def test_a_sheet_laid_out_for_people(read, plain):
    rows = [
        ["Bail decisions"],
        [],
        [None, "judge", "Case", None],
        [None, None, "age", "held"],
        [None, "Lee", 30, True],
        [None, None, 41, False],
        [],
        [None, "Kim", "25", "TRUE"],
        [None, "Total", 96],
    ]
    content = workbook(Data=rows, merge=["B3:B4", "C3:D3", "B5:B6"])
    expected = {"judge": ["Lee", "Lee", "Kim"], "age": [30, 41, 25], "held": [True, False, True]}
    assert plain(read(content)) == plain(read(content, header_row=4)) == expected


def test_stored_and_typed_cells_mix(read, refusal, plain):
    rows = [
        ["x", "rate", "day"],
        [1.234, 0.15, datetime.date(2024, 1, 2)],
        ["2,5", "20%", "31/01/2024"],
    ]
    assert plain(read(workbook(Data=rows))) == {
        "x": [1.234, 2.5],
        "rate": [0.15, 0.2],
        "day": [pd.Timestamp("2024-01-02"), pd.Timestamp("2024-01-31")],
    }
    assert "'ask' (row 4)" in refusal(workbook(Data=[*rows, ["ask"]]))


def test_a_formula_that_was_never_calculated_is_not_a_missing_value(read, refusal):
    content = workbook(Data=[["x", "y"], [1, 2], [3, "=A3*2"]])
    assert "'y' has a formula that was never calculated in row 3" in refusal(content)
    assert read(content, columns=["x"]).x.tolist() == [1, 3]


def test_a_stray_far_cell_is_refused_before_the_sheet_is_allocated(refusal):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["ZZ100000"] = "x", 1
    book.save(buffer := io.BytesIO())
    assert "100,000 rows and 702 columns" in refusal(buffer.getvalue())


def test_parquet_types(read, refusal, plain):
    content = parquet(
        single=pa.array([0.1, -9.9], pa.float32()),
        money=pa.array([decimal.Decimal("1.234"), None]),
        id=pa.array([2**60 + 1, None]),
        level=pa.array(["a", None]).dictionary_encode(),
        held=pa.array([True, None]),
        at=pa.array([0, None], pa.timestamp("s", "Europe/Paris")),
        nested=pa.array([[1], [2]]),
    )
    expected = {
        "single": [0.1, None],
        "money": [1.234, None],
        "id": [str(2**60 + 1), None],
        "level": ["a", None],
        "held": [True, None],
        "at": [pd.Timestamp("1970-01-01 01:00"), None],
    }
    assert plain(read(content, columns=expected, missing={"single": -9.9})) == expected
    assert "'nested' holds nested values" in refusal(content)
    assert "Did you mean 'money'?" in refusal(content, columns=["mony"])


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_value_labels(read, plain, notices, tmp_path, suffix):
    table = pd.DataFrame({"held": [0, 1, 1], "race": [1, 3, -9], "age": [30, 40, 99]})
    labels = {
        "held": {0: "no", 1: "yes"},
        "race": {1: "A", 3: "B", -9: "?"},
        "age": {99: "Refused"},
    }
    path = tmp_path / f"labelled.{suffix}"
    if suffix == "dta":
        table.to_stata(path, write_index=False, value_labels=labels)
    else:
        pyreadstat.write_sav(table, str(path), variable_value_labels=labels)
    result = read(path.read_bytes(), missing={"race": -9})
    assert plain(result) == {"held": [0, 1, 1], "race": ["A", "B", None], "age": [30, 40, 99]}
    assert "'99 = Refused'" in notices(result)


def test_a_stata_file_without_rows_is_not_called_damaged(refusal, saved):
    assert "no rows" in refusal(saved("dta", TABLE[["judge"]].head(0)))


def test_pandas_still_tells_which_label_set_a_stata_column_uses(tmp_path):
    """If this fails, pandas has changed the private attribute that `stata_value_labels` reads."""
    path, labels = tmp_path / "labelled.dta", {1: "same", 2: "same"}
    table = pd.DataFrame({"age": [30, 40], "race": [1, 2]})
    pyreadstat.write_dta(table, str(path), variable_value_labels={"race": labels})
    with pd.read_stata(path, convert_categoricals=False, iterator=True) as file:
        assert stata_value_labels(file) == {"age": {}, "race": labels}
        assert "race" not in file.value_labels()  # The set's name does not give the column away.


def test_json_records_may_differ(read, refusal, plain):
    content = '{"x": 1, "id": 9007199254740993}\n\n{"x": "2.5", "y": true, "z": {"a": 1}}\n'
    assert plain(read(content, columns=["x", "y", "id"])) == {
        "x": [1, 2.5],
        "y": [None, True],
        "id": ["9007199254740993", None],
    }
    assert "'z' holds nested values" in refusal(content)
    assert "Line 4 is not a valid JSON record" in refusal(content + '{"x": \n')


def test_a_key_that_first_appears_late_is_read(read):
    table = read('{"x": 1}\n' * 1500 + '{"x": 2, "y": 3}\n')
    assert table.y.count() == 1 and table.y.iloc[-1] == 3


def rezipped(content, change):
    """A workbook whose parts have each been through ``change``."""
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(out := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, change(old.read(name)))
    return out.getvalue()


def test_an_error_cell_is_missing_with_a_notice_unless_it_is_called_real(read, plain, notices):
    content = workbook(Data=[["x", "y"], [1, 2], [3, "#DIV/0!"], [4, 5]])
    assert plain(table := read(content))["y"] == [2, None, 5]
    assert "'#DIV/0!' was read as missing in 1 of the rows" in notices(table)
    assert plain(read(content, not_missing={"y": ["#DIV/0!"]}))["y"] == ["2", "#DIV/0!", "5"]


@pytest.mark.parametrize("stored", [(0, 0), (0, 6)])
def test_formulas_that_all_hold_a_placeholder_are_refused(read, refusal, stored):
    values = iter(stored)
    content = rezipped(
        workbook(Data=[["x", "y"], [0, "=A2*2"], [3, "=A3*2"]]),
        lambda xml: re.sub(rb"</f><v ?/?>(</v>)?", lambda _: b"</f><v>%d</v>" % next(values), xml),
    )
    if any(stored):
        assert read(content).y.tolist() == [0, 6]
    else:
        assert "'y' has a formula that was never calculated in row 2" in refusal(content)


def test_an_opendocument_sheet_has_its_merged_cells_filled_and_its_errors_named(
    read, plain, notices
):
    def cell(text, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p></table:table-cell>'  # noqa: E501

    rows = [
        cell("judge") + cell("x"),
        cell("Lee", 'table:number-rows-spanned="2"') + cell(1),
        "<table:covered-table-cell/>" + cell(2),
        cell("Roe") + cell("#N/A", 'office:string-value="" calcext:value-type="error"'),
    ]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    calc = "urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0"
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces} xmlns:calcext="{calc}"><office:body>'
            f'<office:spreadsheet><table:table table:name="Data">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    table = read(buffer.getvalue())
    assert plain(table) == {"judge": ["Lee", "Lee", "Roe"], "x": [1, 2, None]}
    assert "merged" in notices(table) and "'#N/A' was read as missing" in notices(table)


def test_a_sheet_with_no_header_takes_names(read):
    content = workbook(Data=[[686, "R"], [667, "R"], [690, "O"]])
    assert read(content, names=["points", "home"]).points.tolist() == [686, 667, 690]


def test_spss_declared_codes_get_a_notice_and_can_be_kept(read, plain, notices, tmp_path):
    frame = pd.DataFrame({"debt": [5.0, -9.0, 98.0, np.nan], "area": ["n", "zz", "s", "s"]})
    ranges = {"debt": [-9, {"lo": 97, "hi": 99}], "area": ["zz"]}
    pyreadstat.write_sav(frame, str(tmp_path / "a.sav"), missing_ranges=ranges)
    content = (tmp_path / "a.sav").read_bytes()
    table = read(content)
    assert plain(table) == {"debt": [5, None, None, None], "area": ["n", None, "s", "s"]}
    assert "'-9', '98' was read as missing in 2 of the rows" in notices(table)
    kept = read(content, not_missing={"debt": [-9], "area": ["zz"]})
    assert plain(kept) == {"debt": [5, -9, None, None], "area": ["n", "zz", "s", "s"]}


def test_statas_lettered_missing_values_get_a_notice_and_can_be_kept(
    read, plain, notices, tmp_path
):
    frame = pd.DataFrame({"debt": [5.0, "a", "b", np.nan]})
    letters = {"debt": ["a", "b"]}
    pyreadstat.write_dta(frame, str(tmp_path / "a.dta"), missing_user_values=letters)
    content = (tmp_path / "a.dta").read_bytes()
    assert plain(table := read(content))["debt"] == [5, None, None, None]
    assert "'.a', '.b' was read as missing in 2 of the rows" in notices(table)
    assert plain(read(content, not_missing={"debt": [".a"]}))["debt"] == ["5", ".a", None, None]


def test_an_old_stata_file_follows_the_encoding(read, notices, saved):
    content = saved("dta", pd.DataFrame({"judge": ["Иванов".encode("cp1251").decode("latin-1")]}))
    assert read(content, encoding="cp1251").judge.tolist() == ["Иванов"]
    assert "read as Latin-1" in notices(read(content))


def test_a_sas_date_shown_from_seconds_is_read(read, tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2.0], "when": [1_893_456_000.0, np.nan]})
    pyreadstat.write_xport(frame, str(tmp_path / "a.xpt"), variable_format={"when": "DTDATE9."})
    content = (tmp_path / "a.xpt").read_bytes()
    assert read(content, columns=["x"]).x.tolist() == [1, 2]
    assert read(content).when.tolist() == [pd.Timestamp("2020-01-01"), pd.NaT]


@pytest.mark.parametrize("encoding", ["latin-1", "latin_1", "cp1252", "utf8", "utf-8-sig"])
def test_sas_takes_pythons_names_for_encodings(read, saved, encoding):
    assert read(saved("xpt"), encoding=encoding, columns=["ratio"]).ratio[0] == 1.234


def test_a_far_date_from_spark_does_not_wrap_round(read):
    far = pa.table({"ends": pa.array([datetime.datetime(9999, 12, 31)], pa.timestamp("us"))})
    pyarrow.parquet.write_table(far, buffer := io.BytesIO(), use_deprecated_int96_timestamps=True)
    assert read(buffer.getvalue()).ends[0].year == 9999


def test_a_consecutive_index_in_parquet_is_a_column(read, plain):
    frame = pd.DataFrame({"x": [5, 6]}, index=pd.RangeIndex(1001, 1003, name="loan"))
    assert plain(read(frame.to_parquet(), columns=["loan", "x"])) == {
        "loan": [1001, 1002],
        "x": [5, 6],
    }


def test_a_partitioned_folder_is_one_table(plain, notices, tmp_path):
    folder = tmp_path / "loans"
    pd.DataFrame({"x": [1, 2, 3], "branch": ["007", "7", "a/b"]}).to_parquet(
        folder, partition_cols=["branch"]
    )
    (folder / "_SUCCESS").touch()
    assert plain(read_table(folder, text_columns=["branch"])) == {
        "x": [1, 2, 3],
        "branch": ["007", "7", "a/b"],
    }
    assert plain(read_table(folder, columns=["x"])) == {"x": [1, 2, 3]}
    assert "name the folder above" in notices(read_table(next(folder.glob("branch=7/*"))))
    pd.DataFrame({"y": [1]}).to_parquet(folder / "other.parquet")
    with pytest.raises(InputError, match="not parts of one table"):
        read_table(folder)
    (folder / "_delta_log").mkdir()
    with pytest.raises(InputError, match="deleted rows"):
        read_table(folder)
