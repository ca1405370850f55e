"""Every method's rate, a user's rule beside ours, and traces on tables of two sizes."""

from functools import partial
from typing import Any

import numpy as np

import tdkit as td
from benchmarks.timing import one_core, rates, show
from tdkit.methods import RULES

STEPS = 320_000
TASKS = "CliffWalking-v1", "Taxi-v4", "FrozenLake8x8-v1"
BUILT_IN = [rule for rule in RULES.values() if not rule.on_afterstates]


@td.rule
class Mine:
    def learn(self, q, step):
        target = step.reward + step.discount * q.best(step.next_state)
        q.move(step.state, step.action, target)


def steps_of(world: Any, rule: Any, policy: Any = None, runs: int = 8) -> int:
    options = {"steps": STEPS, "runs": runs, "threads": 1}
    if rule.controls:
        return td.train(world, rule(alpha=0.1, epsilon=0.1), **options).steps.sum()
    alpha = 0.002 if rule is td.EmphaticTD else 0.1  # its emphasis multiplies alpha
    return td.predict(world, rule(alpha=alpha), policy=policy, **options).steps.sum()


def every_method() -> None:
    table = {}
    for task in TASKS:
        world = td.make(task, masks=False)
        # Prediction follows what Q-learning comes to do: the optimal policy, with epsilon 0.1.
        policy = 0.9 * np.eye(world.n_actions)[td.solve(world).policy] + 0.1 / world.n_actions
        jobs = {rule: partial(steps_of, world, rule, policy) for rule in (*BUILT_IN, Mine)}
        table[task] = rates(jobs, rounds=3)
        rate = rates({rule: partial(jobs[rule], runs=64) for rule in (td.QLearning, td.TD0, Mine)})
        show(f"{task}: TD(0) over Q-learning", rate[td.TD0] / rate[td.QLearning], 1)
        show(f"{task}: a user's Q-learning over ours", rate[Mine] / rate[td.QLearning])
    print(f"{'M steps/s':20}", *(f"{task:>18}" for task in TASKS))
    for rule in BUILT_IN:
        print(f"{rule.name:20}", *(f"{table[task][rule] / 1e6:18.1f}" for task in TASKS))


def ring(n_states: int) -> Any:
    """Both actions lead on round a ring, so the number of live traces is the same at any size."""
    state, action = np.indices((n_states, 2)).reshape(2, -1)
    reward = np.random.default_rng(0).normal(size=len(state))
    model = td.MDP.from_outcomes(n_states, 2, state, action, (state + 1) % n_states, 1, reward)
    return td.make(model)


def main() -> None:
    with one_core():
        every_method()
        game = partial(steps_of, td.make("tic-tac-toe"))
        for rule, rate in rates(
            {r: partial(game, r) for r in (td.AfterstateTD, td.QLearning)}, rounds=1
        ).items():
            print(f"{rule.name} on tic-tac-toe: {rate / 1e6:.1f} M steps/s")
        sized = rates({n: partial(steps_of, ring(n), td.SarsaLambda) for n in (500, 50_000)})
        show("Sarsa(lambda) on 50,000 states over 500", sized[50_000] / sized[500])


if __name__ == "__main__":
    main()
