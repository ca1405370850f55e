"""One learner fed by Python, a step at a time: the path of live environments and of `Agent`."""

import math
from typing import Any

from tdkit.engine.curve import Budget
from tdkit.engine.loop import assemble
from tdkit.engine.setup import Setup
from tdkit.errors import InputError
from tdkit.jit import Bundle, Memory, close_run, kernel, open_run
from tdkit.jit.faithful.user_errors import raised
from tdkit.worlds.masks import Flags, mask_reader
from tdkit.worlds.numbering import Fields, Observation, Unnumbered, mask_within

# What has happened. The last three end the episode after a step.
_RESTART, BEGIN, REMASK, ABANDON, STEP, TERMINATED, TRUNCATED, OUT_OF_BUDGET = range(8)
_NO_LEGAL_ACTION, _AS_CHOSEN = -1, -1
_WITHOUT_A_STATE = frozenset([TERMINATED, ABANDON])


@kernel
def handle_event(
    bundle: Bundle,
    event: int,
    position: int,
    reward: float,
    duration: float,
    masked: bool,
    taken: int,
    sign: float,
    side: float,
) -> tuple[int, bool]:
    """Returns the next action, and whether a part is short of room."""
    run = open_run(bundle, 0)
    mask, learner, curve = run
    if masked:
        allowed = 0
        for action in range(len(mask)):
            allowed += mask[action]
        if not allowed:
            return _NO_LEGAL_ACTION, False
    learner.values.prepare()
    learner.clock.until = 1
    keeps_state = event in (TERMINATED, ABANDON, REMASK)
    state = learner.now.state if keeps_state else learner.values.locate(position)
    news = masked and learner.values.restrict(state, mask)
    if event >= STEP:
        if taken != _AS_CHOSEN:
            learner.now.action = taken
        curve.earn(side * reward, duration)
        learner.observe(reward, duration, state, sign, event == TERMINATED, event != STEP)
        if event == OUT_OF_BUDGET:  # part of an episode has no return to record
            learner.clock.episodes -= 1
            curve.drop()
        elif event != STEP:
            curve.record(event == TRUNCATED, learner)
        curve.pause(learner)
    elif event == _RESTART:
        learner.restart(state)
    elif event == ABANDON:
        learner.abandon()
        curve.drop()
    elif event == BEGIN or news:
        learner.begin(state)
    crowded, learner.clock.until = learner.clock.until == 0, 0
    close_run(bundle, 0, run)
    return learner.now.action, crowded


class Stepper:
    def __init__(self, setup: Setup, budget: Budget, memory: Memory) -> None:
        self._setup, self._budget, self._memory = setup, budget, memory
        self._states, self._masks = setup.world.states, setup.world.masked
        self._mask_is_within = self._masks and isinstance(self._states, Fields | Unnumbered)
        self._read = mask_reader(setup.world.actions)
        self._positions: dict[object, int] = {}
        self._known = self._positions.get
        self._features = None if setup.store.has_table else setup.features
        self._restarts = setup.objective.is_average
        self._bind()
        self._find = setup.store.positions(memory)

    def position(self, observation: Observation) -> int:
        try:
            return self._positions[observation]
        except KeyError:
            position = self._find(observation)
            self._positions[observation] = position
            return position
        except TypeError:  # arrays and dicts have no hash
            return self._find(observation)

    def tell(
        self,
        event: int,
        observation: Observation = None,
        mask: Any = None,
        reward: float = 0.0,
        taken: int = _AS_CHOSEN,
        duration: float = 1.0,
        sign: float = 1.0,
        side: float = 1.0,
    ) -> int:
        """Returns the number of the next action. Bad input changes nothing.

        In a game, `sign` is -1 if the turn has passed, and `side` if the second player moved.
        """
        try:
            finite = math.isfinite(reward)
        except TypeError:
            finite = False
        if not finite:
            raise InputError(f"A reward was {reward!r}; each must be one finite number.")
        if self._restarts and event == BEGIN:
            self.tell(_RESTART, observation, mask)
        # A final observation is never looked at, so it need not lie within the space.
        position, masked = 0, False
        if event not in _WITHOUT_A_STATE:
            if self._features:
                position = self._post(observation)
            elif type(observation) is not int or (position := self._known(observation, -1)) < 0:
                position = self.position(observation)  # the commonest case is spared this call
            if mask is None and self._mask_is_within:
                mask = mask_within(observation)
            if masked := self._masks and mask is not None:
                self._mask[:] = mask if type(mask) is Flags else self._read(mask)
        try:
            action, crowded = self._handle(
                event, position, reward, duration, masked, taken, sign, side
            )
        except Exception as error:
            raise raised(error) from None
        if crowded:
            self._bind()
        if action == _NO_LEGAL_ACTION:
            raise InputError(
                f"The mask of observation {observation!r} allows no action; "
                "allow one, or end the episode there."
            )
        return action

    def _post(self, observation: Observation) -> int:
        """Hand over the features of a state that has no number, as those of state 0."""
        assert self._features
        active, row = self._features.active_in(observation), self._listed
        row[: len(active)], row[-1] = active, len(active)
        return 0

    def _parts(self) -> Any:
        return assemble(self._setup, self._budget, self._memory)

    def _bind(self) -> None:
        parts = self._parts()
        self._mask = parts.world.ravel().data  # a buffer is quicker to fill than an array
        if self._features:
            self._listed = parts.learner.values.vectors.encoder.table.ravel()
        self._handle = Bundle(parts).bind(handle_event, 0, 0, 0.0, 0.0, False, 0, 0.0, 0.0)
