import numpy as np
import polars as pl
import pytest

from tdkit.tables.reading import Table


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz"])
def test_many_batches_with_many_names_and_a_late_surprise(suffix, tmp_path):
    rng, rows, path = np.random.default_rng(0), 300_000, tmp_path / f"log{suffix}"
    columns = {
        "key": np.arange(rows),
        "name": rng.integers(50_000, size=rows),
        "x": rng.random(rows),
    }
    frame = pl.DataFrame(columns).with_columns(name="name number " + pl.col("name").cast(str))
    frame[rows - 1, "key"], frame[rows - 2, "x"] = 2**40, None
    frame.write_csv(path, compression="gzip" if suffix.endswith("gz") else "uncompressed")
    table = Table(path, frame.columns)
    assert table.keep("key <> 5") == 1
    key, name, x = table.read([("key", "key"), ("name", "name"), ("x", "number")], optional=["x"])
    expected = frame.filter(pl.col("key") != 5)
    assert key.names.gather(key.codes).cast(int).equals(expected["key"])
    assert name.names.gather(name.codes).equals(expected["name"])
    np.testing.assert_array_equal(x, expected["x"].to_numpy())
