"""XES event logs (IEEE 1849), streamed into a table with one row for each event."""

from array import array
from io import BufferedIOBase
from xml.parsers import expat

import numpy as np
import polars as pl

from tdkit.errors import InputError
from tdkit.tables.formats.frames import RawTable
from tdkit.tables.formats.headers import OF_CASE

CASE = OF_CASE + "concept:name"
_BATCH, _CHUNK = 10_000, 2**18
_TRACE = "\0trace"  # no key can be this, since XML has no such character
_CUT_SHORT = [
    expat.errors.codes[message]
    for message in (
        expat.errors.XML_ERROR_NO_ELEMENTS,
        expat.errors.XML_ERROR_UNCLOSED_TOKEN,
        expat.errors.XML_ERROR_PARTIAL_CHAR,
    )
]

Record = dict[str, str | None]


def read_xes(file: BufferedIOBase, name: str) -> RawTable:
    """A trace's attributes are repeated on its events, under keys that begin with "case:".

    Nested attributes and those of the log are skipped. So are the values under <global>, which
    are placeholders: a missing time is not one in 1970.
    """
    reader = _Reader(name)
    try:
        while chunk := file.read(_CHUNK):
            reader.parser.Parse(chunk)
        reader.parser.Parse(b"", True)
    except expat.ExpatError as error:
        if error.code in _CUT_SHORT:
            problem = (
                f"stops at line {error.lineno:,}, before its log ends; copy or export it again"
            )
        else:
            cause = expat.ErrorString(error.code)
            problem = f"is not valid XML at line {error.lineno:,} ({cause}); export it again"
        raise InputError(f"{name} {problem}.") from None
    except InputError:
        raise
    except (LookupError, ValueError) as error:  # from the encoding that it declares
        raise InputError(f"Could not read {name} ({error}); save it as UTF-8.") from None
    return reader.table()


class _Records:
    """Rows of text that are packed into columns a batch at a time, as Python's take more room."""

    def __init__(self) -> None:
        self._batch: list[Record] = []
        self._frames: list[pl.DataFrame] = []

    def new(self) -> Record:
        if len(self._batch) == _BATCH:
            self._pack()
        self._batch.append({})
        return self._batch[-1]

    def frame(self) -> pl.DataFrame:
        self._pack()
        return pl.concat(self._frames, how="diagonal")

    def _pack(self) -> None:
        keys: Record = {}
        for record in self._batch:
            keys |= record
        columns = {key: [record.get(key) for record in self._batch] for key in keys}
        gaps = {_TRACE: [None] * len(self._batch)}  # so that rows with no attributes count too
        self._frames.append(pl.DataFrame(columns | gaps, dict.fromkeys(columns | gaps, pl.String)))
        self._batch = []


class _Reader:
    def __init__(self, name: str) -> None:
        self._name, self._events, self._traces = name, _Records(), _Records()
        self._lines, self._owners = array("q"), array("i")  # of each event; -1 for no trace
        self._n_traces = 0
        self.parser = expat.ParserCreate()
        self.parser.StartDoctypeDeclHandler = self._check_doctype
        self.parser.StartElementHandler = self._check_root

    def table(self) -> RawTable:
        if not self._lines:
            raise InputError(f"{self._name} has no events in XES's form; export it again.")
        owners = pl.Series(_TRACE, np.asarray(self._owners))
        traces = self._traces.frame().drop(_TRACE)
        traces = traces.rename({key: OF_CASE + key for key in traces.columns})
        events = self._events.frame().drop(_TRACE)
        notes = []
        if empty := self._n_traces - owners.filter(owners >= 0).n_unique():
            notes.append(f"{empty:,} traces have no events, and are left out.")
        columns = traces.to_dict()
        if self._n_traces and (CASE in columns or CASE not in events.columns):
            names = columns[CASE].to_list() if CASE in columns else [None] * self._n_traces
            columns[CASE] = pl.Series(_distinct(names), dtype=pl.String)
            if repeats := (columns[CASE] != pl.Series(names, dtype=pl.String)).sum():
                notes.append(f"{repeats:,} traces repeat a name, and count as cases of their own.")
        own = {key: cells for key, cells in events.to_dict().items() if key not in columns}
        # The frame's own names are numbers, as Polars takes some text for a pattern.
        numbers = {key: str(place) for place, key in enumerate([*own, *columns])}
        cases = pl.DataFrame({numbers[key]: cells for key, cells in columns.items()})
        frame = pl.LazyFrame({numbers[key]: cells for key, cells in own.items()} | {_TRACE: owners})
        index = cases.lazy().with_row_index(_TRACE).cast({_TRACE: pl.Int32})
        frame = frame.join(index, _TRACE, "left", maintain_order="left").drop(_TRACE)
        table = RawTable.of(self._name, list(numbers), frame)
        return table._replace(lines=np.asarray(self._lines), notes=notes)

    def _check_doctype(self, _: str, system: str | None, public: str | None, subset: bool) -> None:
        if system or public or subset:
            raise InputError(
                f"{self._name} has a DTD, which may declare entities that tdkit does not expand; "
                "XES needs none, so remove the <!DOCTYPE ...> and write out any entities."
            )

    def _check_root(self, tag: str, _: dict[str, str]) -> None:
        if tag.rpartition(":")[2] != "log":
            raise InputError(f"{self._name} starts with <{tag}>, not <log>; export it as XES.")
        self._follow_elements()

    def _follow_elements(self) -> None:
        """The handlers run for every element, so they are closures and do little."""
        parser, lines, owners = self.parser, self._lines, self._owners
        log: Record = {}
        trace: Record | None = None
        # For each open element, the record that its children describe, if they are kept.
        records: list[Record | None] = [log]
        push, pop = records.append, records.pop

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal trace
            parent, record = records[-1], None
            if parent is None:
                pass
            elif "key" in attributes:
                if "value" in attributes:
                    parent[attributes["key"]] = attributes["value"]
            elif (tag := tag.rpartition(":")[2]) == "event" and (parent is trace or parent is log):
                record = self._events.new()
                lines.append(parser.CurrentLineNumber)
                owners.append(self._n_traces - 1 if parent is trace else -1)
            elif tag == "trace" and parent is log:
                record = trace = self._traces.new()
                self._n_traces += 1
            push(record)

        parser.StartElementHandler, parser.EndElementHandler = start, lambda _: pop()


def _distinct(names: list[str | None]) -> list[str]:
    """Each trace is a case, so one with no name takes its number, and a repeat gains it."""
    seen: set[str] = set()
    found = []
    for number, given in enumerate(names, 1):
        name = (given or "").strip()
        found.append(
            given if given and name and name not in seen else f"{name} (trace {number})".strip()
        )
        seen.add(name)
    return found
