"""The compiled loop that replays `step` for each action of a state, and numbers what it reaches."""

from typing import NamedTuple

import numpy as np

from tdkit.jit import Bundle, Record, close_run, i64, kernel, open_run, u64
from tdkit.jit.directory import Directory
from tdkit.jit.faithful.generator import Generator
from tdkit.jit.keys import fetch, put
from tdkit.worlds.derived.replay import MOST_REPLAYS
from tdkit.worlds.derived.rows import Rows
from tdkit.worlds.simulated.rules import Rules

# Why the loop stopped.
DONE, PAUSED, NEEDS_ROOM, NEEDS_SAMPLES, TOO_MANY_STEPS, TOO_MANY_OUTCOMES = range(6)
START = -1  # in place of a state's number, for the row of `reset`


class Surveyor(NamedTuple):
    rules: Rules
    rng: Generator  # over a `Replay`
    found: Directory
    legal: np.ndarray
    places: np.ndarray  # of each state among the outcomes of the latest row that reached it
    rows: Rows
    reached: Record
    clock: Record
    job: Record
    samples: int

    def expand(self, number: int, wanted: np.ndarray) -> int:
        """Write a row for each action that is legal and wanted."""
        for action in range(1 if number == START else self.legal.shape[1]):
            is_wanted = not len(wanted) or wanted[action]
            if self.rows.is_full():
                return TOO_MANY_OUTCOMES
            if number == START or (is_wanted and self.legal[u64(number), action]):
                status = self._write(number, action)
                if status != DONE:
                    return status
                self.rows.finish()
            else:
                self.rows.skip()
        return DONE

    def _write(self, number: int, action: int) -> int:
        replay, job, clock = self.rng.stream, self.job, self.clock
        began, ending, place, cut = clock.steps, -1, -1, 0.0
        for point in range(self.samples):
            replay.begin(point)
            is_sampled = False
            while True:
                replay.rewind()
                before = fetch(self.reached)
                reward, terminated, duration = self._call(number, action)
                is_sampled |= replay.was_sampled()
                clock.steps += 1
                if self.rows.is_full():
                    return TOO_MANY_OUTCOMES
                if terminated:  # a final state need not have actions, so it gets no number
                    ending = place = self._place(ending, number, True, duration)
                elif place in (-1, ending) or self.rows.timed or before != fetch(self.reached):
                    target = self._number()
                    place = self._place(self.places[target], i64(target), False, duration)
                    self.places[target] = place
                    if not clock.until:
                        return NEEDS_ROOM
                self.rows.add(place, replay.cursor.chance, reward, duration)
                if clock.steps > job.most:
                    return TOO_MANY_STEPS
                if clock.steps - began > MOST_REPLAYS or (is_sampled and self.samples == 1):
                    return NEEDS_SAMPLES
                if not replay.turn():
                    break
            cut = max(cut, replay.cursor.cut)
            if not is_sampled:
                break
            job.is_sampled = True
        job.cut, job.pairs = max(job.cut, cut), job.pairs + 1
        return DONE

    def _call(self, number: int, action: int) -> tuple[float, bool, float]:
        if number == START:
            put(self.reached, self.rules.reset(self.rng))
            return 0.0, False, 1.0
        state = fetch(self.found.keys.entries[u64(number)])
        next_state, reward, terminated, duration = self.rules.step(state, action, self.rng)
        put(self.reached, next_state)
        return reward, terminated, duration

    def _number(self) -> int:
        number, is_new = self.found.find(fetch(self.reached))
        if is_new:
            self.rules.fill_mask(fetch(self.reached), self.legal[number])
        return number

    def _place(self, known: int, target: int, terminated: bool, duration: float) -> int:
        if self.rows.holds(known, target, terminated, duration):
            return i64(known)
        return self.rows.open(target, terminated)


@kernel
def survey_slice(bundle: Bundle, order: np.ndarray, wanted: np.ndarray, allowance: int) -> int:
    """Expand the states of `order` from `job.done` on; or, if it is empty, all that are found.

    `wanted` has a row of flags for each of `order`, or no columns.
    """
    surveyor: Surveyor = open_run(bundle, 0)
    job, clock, rows, status = surveyor.job, surveyor.clock, surveyor.rows, DONE
    surveyor.found.prepare()
    clock.until = until = clock.steps + allowance
    while status == DONE and job.done < (len(order) or surveyor.found.keys.size()):
        number, flags = job.done, wanted[0]
        if len(order):
            number, flags = order[job.done], wanted[job.done]
        before = rows.used.pairs, rows.used.rows
        status = surveyor.expand(number, flags)
        if status == DONE:
            job.done += 1
            status = PAUSED if clock.steps >= until else DONE
        else:
            rows.keep(before[0], before[1])
    close_run(bundle, 0, surveyor)
    return status
