import polars as pl
import pytest

from tdkit.tables import write_table

NAMES = ["=1+1", "@me", "-5", "007"]


@pytest.mark.parametrize(
    "dtype", [pl.String, pl.Categorical(pl.Categories.random()), pl.Enum(NAMES)]
)
def test_a_spreadsheet_finds_no_formula(tmp_path, dtype):
    write_table(pl.DataFrame({"+name": pl.Series(NAMES, dtype=dtype)}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().split() == ["'+name", "'=1+1", "'@me", "-5", "007"]


def test_a_workbook_keeps_text_as_text(tmp_path):
    names = ["=1+1", "{=1+1}", "007", "http://a.example"]
    frame = pl.DataFrame({"state": names, "value": [0.5, None, 2, 3], "pair": [[1, 2]] * 4})
    write_table(frame, tmp_path / "values.xlsx")
    assert pl.read_excel(tmp_path / "values.xlsx").rows() == [
        (name, value, "(1, 2)") for name, value, _ in frame.rows()
    ]
