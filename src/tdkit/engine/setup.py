"""All that decides how a run goes, apart from its number."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from types import FunctionType

import numpy as np
from numpy.typing import ArrayLike

from tdkit.engine import own_code
from tdkit.engine.defaults import Wanted, features_for, with_schedules
from tdkit.engine.real_defaults import backup_of, for_real_features
from tdkit.errors import InputError, check_count, check_fits
from tdkit.features import FeatureSet
from tdkit.jit.identity.overloads import forget_overloads
from tdkit.mdp import Gamma, Objective
from tdkit.mdp.approximation import Experience, Projection
from tdkit.methods import Method, PrioritizedSweeping, parts
from tdkit.stores import Store, store_for
from tdkit.worlds.domain import domain_of
from tdkit.worlds.world import Guide, World


@dataclass(frozen=True, eq=False)
class Setup:
    world: World
    method: Method
    objective: Objective
    seed: int
    features: FeatureSet | None
    imprints: own_code.Imprints  # of the user's code, by its role
    initial: np.ndarray = field(default_factory=lambda: np.zeros(()))
    predicts: bool = False
    truth: np.ndarray | None = None  # when predicting: the exact values, or NaN where none counts
    truth_keys: np.ndarray | None = None  # the states that those are for, on a simulator
    baselines: Mapping[str, Guide] = field(default_factory=dict)  # the user's rules of thumb
    reason: str | None = None  # why this method was chosen, if the user named none
    earlier: tuple[str, ...] = ()  # the worlds that the runs were carried over from, in words
    gauged: str = "rms_error"  # the error that a prediction records as its curve

    def __post_init__(self) -> None:
        vars(self)["imprints"] = own_code.with_rule(self.imprints, self.method)

    @classmethod
    def checked(
        cls,
        world: World,
        method: Method,
        gamma: Gamma | None,
        seed: int | None,
        initial: ArrayLike,
        features: Wanted = None,
    ) -> "Setup":
        """From a user's arguments, with all that they leave open filled in."""
        if not method.controls and world.n_actions > 1:
            raise InputError(
                f"{method.name} predicts values and chooses no actions; use predict, or an Agent "
                "with action_space=1."
            )
        if method.on_afterstates and (world.afterstate_dtype is None or world.n_actions == 1):
            raise InputError(
                f"{method.name} needs a simulator with move and reply, which {world.name} is not; "
                "use q-learning."
            )
        if chosen := features_for(world, method, features):
            if method.plays and parts.needs_table(method):
                raise InputError(
                    f"{method.name} keeps a record for each state, which features do not have; "
                    "use another method, or a table."
                )
            chosen = chosen.fitted(domain_of(world, chosen, method.on_afterstates))
            filled, discount = with_schedules(method, world, chosen), world.objective(gamma).gamma
            method = for_real_features(method, filled, chosen, discount)
        if seed is None:
            seed = int(np.random.default_rng().integers(2**53))
        seed = check_count("seed", seed, 0, 2**128)
        forget_overloads()
        objective, imprints = world.objective(gamma), own_code.imprints_of(world, chosen)
        setup = cls(world, method, objective, seed, chosen, imprints)
        # Compiling fixes the globals, and Python must go on seeing the same ones.
        return setup._from(initial)._as_now(setup._compiles_users_code)

    @property
    def gamma(self) -> float:
        return self.objective.gamma

    @property
    def ends_at_rest(self) -> bool:
        """Whether entering a state that nothing leaves or pays in ends the episode."""
        if self.objective.is_average:  # to rest for ever is to earn nothing, and not to start again
            return False
        # Features can tell a state at rest from an ending, and a limit and a discount need none.
        return not (self.features and self.world.time_limit and self.objective.is_discounted)

    @property
    def learns_a_model(self) -> bool:
        """Of a live world, which that model then has to stand in for."""
        return self.world.is_live and type(self.method) is PrioritizedSweeping

    @cached_property
    def store(self) -> Store:
        if self.gauged == "rms_error":
            return self._ungauged_store
        return replace(self._ungauged_store, residual=getattr(self.projection, self.gauged))

    @cached_property
    def projection(self) -> Projection:
        """What a prediction's weights are graded against."""
        world, method = self.world, self.method
        if not (world.model and world.target_model) or self.truth is None:
            remedy = "predict on explore(simulator)" if world.form() else "look at v"
            raise InputError(f"{world.name} has no model to grade the weights against; {remedy}.")
        experience = Experience(
            world.model,
            world.target_model,
            self.objective,
            world.time_limit,
            self.ends_at_rest,
            world.ratios,
        )
        # Where `truth` is NaN, either no run goes or nothing more is earned.
        return Projection(
            experience, self._ungauged_store.matrix, np.nan_to_num(self.truth), backup_of(method)
        )

    @cached_property
    def _ungauged_store(self) -> Store:
        store = store_for(self.world, self.method, self.features, self.initial, self.truth)
        return replace(store, truth_keys=self.truth_keys)

    def as_trained(self) -> "Setup":
        """For reading results, when training has just stopped: no later edit reaches its code.

        Code that is left as Python trains with the user's own globals, since it may write to them.
        """
        if self._compiles_users_code or not (roles := self.imprints.keys() - {own_code.RULE}):
            return self
        for role in roles:
            self.imprints[role].allow_for_writes()
        # Of numbered states, the store has already listed all that will be read.
        return self if self.world.n_states and self.store.has_table else self._as_now(True)

    @cached_property
    def rule_class(self) -> type:
        own_code.require_unchanged(self.imprints, own_code.RULE)
        return parts.rule_class(self.method)

    def __getstate__(self) -> dict[str, object]:
        """Without the cached parts, whose classes are made at run time."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def _compiles_users_code(self) -> bool:
        function = own_code.code_of(self.world, self.features).get(own_code.FEATURES)
        is_plain = function is None or isinstance(function, FunctionType)
        return is_plain and self.world.compiled and self.world.state_dtype is not None

    def _as_now(self, frozen: bool) -> "Setup":
        features = own_code.frozen_features(self.features) if frozen else self.features
        return replace(self, world=self.world.as_now(frozen), features=features)

    def _from(self, initial: ArrayLike) -> "Setup":
        """With these starting values, if the tables fit."""
        store, target = self.store, self.method.settings.get("target", 0)
        rows, columns = store.n_rows or 0, store.columns
        is_listed = self.world.n_states and store.has_table
        if (not rows and np.ndim(initial)) or (not is_listed and np.ndim(target)):
            raise InputError("These states have no numbers; give initial and target as numbers.")
        table = f"A table of {rows:,} {store.rows_are} × {columns:,} actions"
        remedy = "use fewer" if self.features else "use features, or a smaller world"
        check_fits(table, (4 if self.features else 16) * rows * columns, remedy)
        return replace(self, initial=_checked_initial(initial, (rows, columns)))


def _checked_initial(initial: ArrayLike, shape: tuple[int, int]) -> np.ndarray:
    """A copy that broadcasts to `shape`."""
    try:
        table = np.array(initial, float)
        # Minus infinity is how a table from another result marks illegal actions.
        table = np.where(table == -np.inf, 0, table) if table.ndim == 2 else table
        if np.isfinite(table).all() and table.shape in ((), shape[:1], shape, (shape[0], 1)):
            return table[:, None] if table.ndim == 1 else table
    except (TypeError, ValueError):
        pass
    raise InputError(f"initial must be finite: a number, or of shape {shape} or {shape[:1]}.")
