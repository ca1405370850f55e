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
