"""A table with a row for each of a world's numbered states."""

from functools import cached_property

from tdkit.jit import Memory, Record
from tdkit.jit.rows import RowAllocator
from tdkit.methods import parts
from tdkit.methods.schedules import schedule_part
from tdkit.stores.base import Store
from tdkit.values import StorePart
from tdkit.values.dense import DenseTable, Numbered, RowFinder
from tdkit.values.gauge import Gauge
from tdkit.values.legal import Legal
from tdkit.worlds.simulated.rules import Rules


class TableStore(Store):
    """A model's masks are fixed, and a live world's arrive with its states."""

    def _part(
        self, memory: Memory, clock: Record, rules: Rules | None
    ) -> tuple[StorePart, RowAllocator]:
        rows = RowAllocator(memory, self.world.states.size, self.layers)
        legal = self._fixed_legal or Legal.learned(rows, self.columns)
        return self._table(rows, clock, Numbered(), legal), rows

    def _table(
        self, rows: RowAllocator, clock: Record, finder: RowFinder, legal: Legal
    ) -> StorePart:
        return DenseTable.create(
            rows,
            self.columns,
            self.initial,
            clock=clock,
            finder=finder,
            legal=legal,
            gauge=self.distance or Gauge.create(rows.memory, self.truth),
            counts_states=parts.explores_by_visits(self.method),
            alpha=schedule_part(self.method.settings["alpha"], clock),
        )

    @cached_property
    def _fixed_legal(self) -> Legal | None:
        return Legal.fixed(self.world.model.legal, self.layers) if self.world.model else None
