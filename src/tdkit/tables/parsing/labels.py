"""Columns of names. They stay text, so that 007 and NA are names like any other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from tdkit.errors import InputError
from tdkit.jit import kernel, u64

_POINTED = r"^-?\d+\.0$"


class Labels(NamedTuple):
    """Each row's place among `names`, which are sorted; -1 where the cell is empty."""

    codes: np.ndarray
    names: pl.Series

    @staticmethod
    def joined(parts: Sequence["Labels"]) -> "Labels":
        """One name for each combination, which is empty if any of its parts is."""
        if len(parts) == 1:
            return parts[0]
        codes, rows = combinations([part.codes for part in parts])
        texts = [
            part.names.clone().extend_constant(None, 1).gather(part.codes[rows]) for part in parts
        ]
        names = join_names(texts)
        return Labels(codes, names).renamed(names)

    def renamed(self, names: pl.Series, in_place: bool = False) -> "Labels":
        """With one new name for each old one. Equal names merge, and null stands for empty."""
        distinct, codes = sorted_names(names), self.codes if in_place else self.codes.copy()
        return Labels(_recode(codes, names, distinct), distinct)


def together(columns: Sequence[Labels], spelling: str | None) -> list[Labels]:
    """Columns that name the same things, numbered alike and checked for slips of spelling."""
    if spelling not in (None, "merge", "keep"):
        raise InputError(f"spelling must be merge or keep, not {spelling!r}.")
    names = columns[0].names
    if len(columns) > 1:
        columns = written_alike(columns)
        names = sorted_names(pl.concat([column.names for column in columns]))
        columns = [Labels(_recode(codes.copy(), own, names), names) for codes, own in columns]
    if spelling is None:
        refuse_slips(names)
    if spelling != "merge" or (loose := loosely(names)).n_unique() == len(names):
        return list(columns)
    rows = sum(np.bincount(column.codes + 1, minlength=len(names) + 1)[1:] for column in columns)
    spellings = pl.DataFrame({"name": names, "loose": loose, "rows": rows})
    usual = spellings.select(pl.col("name").get(pl.col("rows").arg_max()).over("loose"))
    return [column.renamed(usual.to_series()) for column in columns]


def refuse_slips(names: pl.Series) -> None:
    """Among distinct names, two that may be spellings of one."""
    if (loose := loosely(names)).n_unique() < len(names):
        first, second = names.filter(loose == loose.filter(loose.is_duplicated())[0])[:2]
        raise InputError(
            f"{first!r} and {second!r} may be one name or two; "
            "set spelling to merge such names, or to keep them apart."
        )


def written_alike(columns: Sequence[Labels]) -> list[Labels]:
    """Where one column has only 2 and another only 2.0, as beside 2.5, both have 2."""
    pointed = [column.names.str.contains(_POINTED) for column in columns]
    if len(columns) == 1 or not any(each.any() for each in pointed):
        return list(columns)
    every, found = pl.concat([column.names for column in columns]).implode(), []
    for column, is_pointed in zip(columns, pointed, strict=True):
        bare = column.names.str.strip_suffix(".0")
        loses = is_pointed & bare.is_in(every) & ~bare.is_in(column.names.implode())
        found.append(column.renamed(bare.zip_with(loses, column.names)))
    return found


def without_points(names: pl.Series) -> pl.Series:
    """Whole numbers as they were before they went through floats, if all the names are such."""
    return names.str.strip_suffix(".0") if names.str.contains(_POINTED).all() else names


def tidy(names: pl.Series) -> pl.Series:
    """Without the padding, and the way of storing accents, that nobody can see."""
    unquoted = names.str.replace(r'^\s+"(.*)"\s*$', "$1")  # after a space, a quote is read as text
    return unquoted.str.strip_chars().str.strip_chars("\0").str.normalize("NFC").replace("", None)


def loosely(names: pl.Series) -> pl.Series:
    """The same for names that differ only in letter case, letter width or a final full stop."""
    return names.str.normalize("NFKC").str.to_lowercase().str.replace(r"(\p{L})\.$", "$1")


def sorted_names(names: pl.Series) -> pl.Series:
    """The distinct ones: by value if all are numbers, and otherwise as text."""
    names = names.drop_nulls().unique()
    numbers = names.cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        return names.sort()
    return pl.select(pl.lit(names).sort_by(numbers, names)).to_series()


def positions(names: pl.Series, among: pl.Series) -> np.ndarray:
    """Where each of `names` is in `among`, which has no repeats; -1 if it is not."""
    places = pl.DataFrame({"name": among}).with_row_index()
    found = pl.DataFrame({"name": names}).join(places, "name", "left", maintain_order="left")
    return found["index"].cast(pl.Int32).fill_null(-1).to_numpy()


def combinations(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row, which sorts as its columns do; and a row with each number."""
    rows = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
    codes = rows.select(pl.struct(pl.all()).rank("dense").cast(pl.Int32) - 1).to_series().to_numpy()
    examples = np.empty(codes.max() + 1, np.int64)
    examples[codes] = np.arange(len(codes))
    return codes, examples


def join_names(parts: Sequence[pl.Series], separator: str = " | ", reserved: str = "") -> pl.Series:
    """A part that could be mistaken for two, or for the `reserved` word, is put in quotes."""

    def quoted(part: pl.Expr) -> pl.Expr:
        risky = (" " + part + " ").str.contains_any([separator, '"']) | (part == reserved)
        return pl.when(risky).then('"' + part.str.replace_all('"', '""') + '"').otherwise(part)

    texts = [quoted(pl.lit(part)) for part in parts]
    return pl.select(pl.concat_str(texts, separator=separator)).to_series()


def split_names(names: pl.Series, count: int) -> list[pl.Series]:
    """The `count` parts that `join_names` made them of."""
    part = r"""("(?:[^"]|"")*"|[^"]*?)"""
    parts = names.str.extract_groups("^" + r" \| ".join([part] * count) + "$").struct.unnest()
    return [p.str.replace(r'(?s)^"(.*)"$', "$1").str.replace_all('""', '"') for p in parts]


def _recode(codes: np.ndarray, old: pl.Series, new: pl.Series) -> np.ndarray:
    _look_up(codes, np.append(np.int32(-1), positions(old, new)))
    return codes


@kernel
def _look_up(codes: np.ndarray, places: np.ndarray) -> None:
    """NumPy would first widen every code to 64 bits, which takes several times as long."""
    for row in range(u64(len(codes))):
        codes[row] = places[u64(codes[row] + 1)]
