"""Notes on columns that play no part, but may have been meant to."""

from collections.abc import Iterator

from tdkit.logs.log import Options
from tdkit.logs.reading.columns import Columns
from tdkit.tables.reading import Table

_LIFECYCLE = "lifecycle:transition"


def note_unused(table: Table, columns: Columns, options: Options) -> Iterator[str]:
    used = {header for headers in columns.values() for header in headers}
    for header in (each for each in table.headers if each not in used):
        if header == _LIFECYCLE and table.headers.count(header) == 1:
            [stages] = table.read([(header, "name")], optional={header})
            if len(stages.names) > 1:
                yield (
                    f"Events of every lifecycle ({', '.join(stages.names.head(5))}) count alike. "
                    f"To tell them apart, add {header!r} to state."
                )
        if "propensity" in header.lower() and "action" in columns and "propensity" not in options:
            yield (
                f"{header!r} is not used. If it is the chance that each logged action had, name "
                "it with propensity."
            )
