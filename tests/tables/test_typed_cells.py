"""A cell that has a type keeps its value, whatever holds it and whatever is beside it."""

import gzip
import json
import uuid
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from tdkit import InputError
from tdkit.tables.parsing.objects import texts_of
from tdkit.tables.reading import Table

INDIA = timezone(timedelta(hours=5, minutes=30))
NOON = datetime(2024, 2, 1, 12)
FORMATS = {datetime: "yyyy-mm-dd hh:mm", timedelta: "[h]:mm"}


def read(source, kind, where=None, **options):
    table = Table(source, ["x"], **options)
    if where:
        table.keep(where)
    [found] = table.read([(table.require("x"), kind)])
    return found if isinstance(found, np.ndarray) else found.names.gather(found.codes).to_list()


@pytest.fixture
def workbook(tmp_path):
    def workbook(cells, headers=("n", "x")):
        """A tuple is a formula and its stored value."""
        with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as book:
            book.add_worksheet("About").write_formula("C4", "=1/0")
            sheet = book.add_worksheet()
            sheet.write_row("B3", headers)
            for row, cell in enumerate(cells, 3):
                sheet.write(row, 1, row - 3)
                if isinstance(cell, tuple):
                    sheet.write_formula(row, 2, cell[0], None, cell[1])
                else:
                    style = book.add_format({"num_format": FORMATS.get(type(cell), "General")})
                    sheet.write(row, 2, cell, style)
        return path

    return workbook


@pytest.fixture(params=["dict", "records", "pandas", "excel", "jsonl", "json"])
def holding(request, tmp_path, workbook):
    def holding(cells):
        records = [{"x": cell} for cell in cells]
        if request.param.startswith("json"):
            lines = [json.dumps(record) for record in records]
            text = "\n".join(lines) if request.param == "jsonl" else f"[{','.join(lines)}]"
            (path := tmp_path / f"t.{request.param}").write_text(text)
            return path
        if request.param == "excel":
            return workbook(cells)
        return {"dict": {"x": cells}, "records": records, "pandas": pd.DataFrame(records)}[
            request.param
        ]

    return holding


def test_numbers_among_text(holding):
    cells = [1.234, "2,5", 1e-12, 7, True, "1.000,5"]
    assert read(holding(cells), "number").tolist() == [1.234, 2.5, 1e-12, 7, 1, 1000.5]
    assert read(holding([1.234, "1.234"]), "number", decimal=",").tolist() == [1.234, 1234]


def test_names_among_numbers(holding):
    cells = [1, "NA", 2.0, "null", 2.5, "007", 1e-12, 2e-12, True]
    names = ["1", "NA", "2", "null", "2.5", "007", "1e-12", "2e-12", "true"]
    assert read(holding(cells), "name") == names
    with pytest.raises(InputError, match="has 'NA' in row"):
        read(holding([1, "NA"]), "number")


def test_long_ids_beside_other_types(tmp_path):
    ids = [2**64 + 1, 2**64 + 2, 2**53 + 1, 0.5]
    (path := tmp_path / "t.jsonl").write_text("\n".join(json.dumps({"x": each}) for each in ids))
    assert read(path, "key") == read({"x": ids}, "key") == [str(each) for each in ids]
    assert read({"x": pl.Series(ids[:2])}, "key") == [str(each) for each in ids[:2]]


def test_slips_in_keys():
    assert read({"x": ["12", "\uff11\uff12"]}, "key") == ["12", "12"]
    with pytest.raises(InputError, match="has the error #N/A in row 2"):
        read({"x": ["a", "#N/A"]}, "key")


def test_dates_among_text(workbook):
    cells = [NOON, "13/02/2024", datetime(2024, 1, 2)]
    for source in {"x": cells}, workbook(cells):
        assert read(source, "time").tolist() == [NOON, datetime(2024, 2, 13), datetime(2024, 1, 2)]
    assert read(workbook([NOON, 45323.5]), "time", dates="spreadsheet").tolist() == [NOON] * 2


def test_durations(workbook, tmp_path):
    cells = [timedelta(hours=6), timedelta(days=70)]
    pl.DataFrame({"x": cells}).write_parquet(path := tmp_path / "t.parquet")
    boxed = pd.DataFrame({"x": pd.Series(pd.to_timedelta(cells), dtype=object)})
    for source in {"x": cells}, workbook(cells), path, boxed:
        assert read(source, "time").tolist() == cells
        assert read(source, "number", unit_seconds=3600).tolist() == [6, 1680]
    with pytest.raises(InputError, match="has '6h' in row 1"):
        read(path, "number")


@pytest.mark.parametrize("stored", [False, True])
def test_the_types_of_pandas(stored, tmp_path):
    def holding(cells):
        frame = pd.DataFrame({"x": cells})
        if stored:
            frame.to_parquet(tmp_path / "t.parquet")
        return tmp_path / "t.parquet" if stored else frame

    months = holding(pd.period_range("2024-01", periods=2, freq="M"))
    assert read(months, "time").tolist() == [datetime(2024, 1, 1), datetime(2024, 2, 1)]
    assert read(months, "name") == ["2024-01", "2024-02"]
    assert read(holding(pd.interval_range(0, 2)), "name") == ["(0, 1]", "(1, 2]"]
    zoned = holding([NOON.replace(tzinfo=INDIA)])
    assert read(zoned, "time").tolist() == [datetime(2024, 2, 1, 6, 30)]
    assert read(zoned, "name") == ["2024-02-01 12:00:00+05:30"]
    fine = np.datetime64(NOON, "ns") + np.arange(2)
    np.testing.assert_array_equal(read(holding(fine), "time"), fine)
    assert read(holding([b"\xff", b"\xfe", b"ff", b"ff "]), "key") == [
        *("0xff", "0xfe", "ff", "0x666620")
    ]
    assert read(holding([Decimal("1.234")]), "number", decimal=",").tolist() == [1.234]
    assert read(holding(pd.Categorical([1.234])), "number", decimal=",").tolist() == [1.234]
    assert read(holding([np.array([1.0, 0.5]), np.array([2.0])]), "name") == ["(1, 0.5)", "(2)"]


def test_bins_ids_and_offsets_as_objects():
    bins = pd.DataFrame({"x": pd.cut([7, 1, 7, 99], [0, 5, 10]), "n": range(4)})
    assert read(bins, "name", where="n < 3") == ["(5, 10]", "(0, 5]", "(5, 10]"]
    with pytest.raises(InputError, match="is empty in row 4"):
        read(bins, "name")
    ids = [uuid.UUID(int=1), uuid.UUID(int=2)]
    assert read(pl.DataFrame({"x": ids}), "key") == [str(each) for each in ids]
    stamps = [NOON.replace(tzinfo=INDIA), pd.Timestamp("2024-02-01 01:30-05:00")]
    assert read({"x": stamps}, "time").tolist() == [datetime(2024, 2, 1, 6, 30)] * 2
    days = pl.from_pandas(pd.DataFrame({"x": pd.period_range(NOON, periods=1, freq="D")}))
    assert read(days, "time").tolist() == [datetime(2024, 2, 1)]


def test_equal_values_have_one_name():
    pairs = [(0, 1), [0, 1], np.array([0, 1]), np.array([-0.0, 1]), (np.int8(0), np.float32(1))]
    assert set(texts_of([np.array([0, 1], object)])) == {"(0, 1)"}
    assert set(texts_of(pairs)) == {"(0, 1)"}
    days = [date(2024, 2, 1), datetime(2024, 2, 1), np.datetime64("2024-02-01", "ns")]
    assert set(texts_of(days)) == {"2024-02-01"}
    records = [{"b": [1], "a": 2}, {"a": 2.0, "b": (1,), "c": None}]
    assert {*texts_of(records), *texts_of(pl.Series(records[:1]))} == {"(a=2, b=(1))"}


def test_different_values_have_different_names():
    big = np.zeros((2, 2000))
    big[1, 1000] = 1
    close = [np.array([0.1]), np.array([0.1 + 1e-12])]
    cells = [
        *big,
        *close,
        ["a, b"],
        ["a", "b"],
        [["a"], "b"],
        [],
        [None],
        np.eye(2),
        b"\x10",
        b"10",
    ]
    assert texts_of(cells).n_unique() == len(cells)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.floats(allow_nan=False), min_size=1, max_size=3), min_size=1))
def test_lists_are_named_alike_in_python_and_polars(lists):
    names = texts_of(lists).to_list()
    assert names == texts_of(pl.Series(lists)).to_list()
    assert [[float(part) for part in name[1:-1].split(", ")] for name in names] == lists


def test_nanoseconds_in_text_and_counts():
    fine = np.datetime64(NOON, "ns") + np.arange(1, 3)
    counts = fine.astype(np.int64)
    np.testing.assert_array_equal(read({"x": fine.astype(str).tolist()}, "time"), fine)
    for cells in counts, counts.astype(str).tolist():
        np.testing.assert_array_equal(read({"x": cells}, "time", dates="unix-ns"), fine)
        assert np.diff(read({"x": cells}, "time")) == 1


def test_numbers_that_spell_dates():
    days = {"x": [20240131, 20240201]}
    assert read(days, "time").tolist() == [datetime(2024, 1, 31), datetime(2024, 2, 1)]
    assert read(days, "time", dates="numbers").tolist() == days["x"]
    assert read({"x": ["20240201120000"]}, "time").tolist() == [NOON]
    assert read({"x": [20240131, 20240132]}, "time").tolist() == [20240131, 20240132]


def test_a_repeated_header_is_refused_only_if_it_is_needed(workbook):
    frame = pd.DataFrame([[1, 2, 3]], columns=["n", "n", "x"])
    assert read(frame, "number").tolist() == [3]
    assert read(frame[["x"]].to_dict(), "number").tolist() == [3]
    assert read(frame.set_index("x", drop=False), "number").tolist() == [3]
    for source in frame.set_axis(["x", "x", "n"], axis=1), workbook([1], headers=["x", "x"]):
        with pytest.raises(InputError, match="two columns called 'x'"):
            read(source, "number")


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (("=1+1", 0), "a formula with no stored value in row 5"),
        (("=1+1", ""), "a formula with no stored value in row 5"),
        (("=1/0", "#DIV/0!"), "the error #DIV/0! in row 5"),
    ],
)
def test_cells_without_a_value(workbook, cell, message):
    path = workbook([1, cell, 3])
    for kind in "number", "name":
        with pytest.raises(InputError, match=message):
            read(path, kind, where="n > 0")
    assert read(path, "number", where="n != 1").tolist() == [1, 3]


def test_formulas_with_values(workbook):
    assert read(workbook([("=1+1", 2), ("=1-1", 0)]), "number").tolist() == [2, 0]
    assert read(workbook([1, ("=NA()", "#N/A")]), "number", where="x != '#N/A'").tolist() == [1]
    with pytest.raises(InputError, match="no stored value"):
        read(workbook([1, ("=1+1", 0)]), "number", where="x > 0")


def test_a_folder_of_parquet_parts(tmp_path):
    for team, part, x in ("007", 10, 3), ("007", 2, 2.5), ("a%20b", 0, 4):
        (folder := tmp_path / "log.parquet" / f"team={team}").mkdir(parents=True, exist_ok=True)
        pl.DataFrame({"x": [x]}).write_parquet(folder / f"part-{part}.parquet")
    for litter in "_SUCCESS", ".part-0.parquet":
        (folder / litter).touch()
    assert read(folder.parent, "number").tolist() == [2.5, 3, 4]
    assert read(folder.parent, "number", where="team IN ('7', 'a b')").tolist() == [4]
    pl.DataFrame({"y": [1]}).write_parquet(folder / "other.parquet")
    with pytest.raises(InputError, match="different columns"):
        read(folder, "number")
    (folder / "_delta_log").mkdir()
    with pytest.raises(InputError, match="deleted rows"):
        read(folder, "number")
    with pytest.raises(InputError, match="no Parquet files"):
        read(folder / "_delta_log", "number")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.mxml.gz", gzip.compress(b"<log/>")),
        ("t.feather", b"ARROW1"),
        ("t.csv.zip", b"PK"),
        ("t.export", b"\x80\x04\x00\x00"),
        ("t", b'<?xml version="1.0"?>'),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_other_formats_are_named_as_such(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name} is in a format that tdkit does not .* Parquet"):
        Table(tmp_path / name)
