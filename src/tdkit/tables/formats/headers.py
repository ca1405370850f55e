"""Finding the header among the first rows of a table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

HEAD_ROWS = 60
OF_CASE = "case:"  # begins the header of what belongs to a whole case, in XES and its exports


def simplified(header: str) -> str:
    """The same for "Next State", "next_state" and "NextState"."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", header).casefold())


def find_header(rows: Sequence[Sequence[object]], wanted: set[str]) -> tuple[tuple[int, int], int]:
    """How likely these rows are to start the table, and which of them is its header."""
    cells = [[simplified(str(c)).strip('"') for c in row if str(c or "").strip()] for row in rows]
    widths = Counter(len(row) for row in cells if len(row) > 1)
    usual = max(widths, key=widths.__getitem__, default=1)
    ranks = [(len(wanted.intersection(row)), len(row) >= usual) for row in cells] or [(0, False)]
    return (max(ranks)[0], widths[usual]), ranks.index(max(ranks))
