"""The short corridor, where the best policy is a random one.

Each step costs 1, and left and right are swapped in the middle state. All three states have the
same features, so a policy is just a chance of going right. The actor-critic has its defaults.
REINFORCE is written here as a user's rule, and starts by going right 5% of the time. Its episodes
are cut off at 300 steps, since a longer one can throw it to a policy that never arrives.
"""

from typing import Any

import numpy as np

import tdkit as td
from tdkit.book import Measured, Sheet, about, above, below

SOURCE, PLACE = "Example 13.1, Figures 13.1 and 13.2", 158

EPISODES = 1000
VARIANTS = {"With a baseline": (2**-9, 1), "Without": (2**-13, 0)}  # β, and the baseline's share


@td.rule
class Reinforce:
    """Monte Carlo policy gradient. The baseline is kept as the value of the first action."""

    beta: float = 2**-9
    baseline: float = 1.0
    actor = td.memory.actor()
    episode = td.memory.tape(state=td.memory.STATE, action=int, earned=float)
    so_far = td.memory.scalars(reward=float, steps=int)

    def choose(self, q: Any, state: int, rng: Any) -> Any:
        if not self.so_far.steps:
            self.actor.preferences.move(q, state, 0, np.log(0.95 / 0.05), 1.0)
        return self.actor.choose(q, state, rng)

    def learn(self, q: Any, step: Any) -> None:
        visit = self.episode.append()
        visit.state, visit.action, visit.earned = step.state, step.action, self.so_far.reward
        self.so_far.reward += step.reward
        self.so_far.steps += 1

    def end(self, q: Any, step: Any) -> None:
        for t in range(self.episode.size()):
            visit = self.episode.at(t)
            whole = self.so_far.reward - visit.earned
            error = whole - self.baseline * q.value(visit.state, 0)
            q.move(visit.state, 0, whole)
            self.actor.reinforce(q, visit.state, visit.action, self.beta * error)
        self.episode.keep(0)


def draw(sheet: Sheet) -> None:
    state, action = np.indices((3, 2)).reshape(2, -1)
    there = (state + np.where(state == 1, -1, 1) * (2 * action - 1)).clip(min=0)
    model = td.MDP.from_outcomes(3, 2, state, action, there % 3, 1, -1, there == 3, start=0)
    alike, (left, right) = td.Features(np.ones((3, 1))), sheet.panels(2)

    chances = np.linspace(0.03, 0.97, 95)
    values = np.array([td.evaluate(model, [[1 - p, p]] * 3, 1).start_value for p in chances])
    sheet.exact(left, "Exact", chances, values)
    left.plot(chances[[2, -3]], values[[2, -3]], "s", color="grey", label="ε-greedy, at ε = 0.1")
    result = td.train(model, td.ActorCritic(), 1, features=alike, **sheet.scale(30, 3))
    learned = np.array([result.policy(run).probabilities(0)[1] for run in range(result.runs)])
    left.plot(learned, result.report.policy_values, "o", alpha=0.4, label="Actor-critic's runs")
    left.set(title="Each policy's value", xlabel="Chance of going right", ylabel="Value")

    returns, world = {}, td.make(model, time_limit=300)
    for name, (beta, baseline) in sheet.each(VARIANTS.items()):
        method: Any = Reinforce(alpha=2**-6, beta=beta, baseline=baseline)  # type: ignore[call-arg]
        runs = td.train(world, method, 1, episodes=EPISODES, features=alike, **sheet.scale(500, 20))
        sheet.curve(right, name, np.arange(1, EPISODES + 1), Measured.over_runs(runs.returns))
        returns[name] = runs.returns
    sheet.exact(right, "The best chance", [1, EPISODES], values.max())
    right.set(title="REINFORCE", xlabel="Episode", ylabel="Return")

    best = "The best policy goes right about 59% of the time."
    sheet.claim(best, "The best chance", chances[values.argmax()], about(0.59, within=0.005))
    sheet.claim("Its value is about −11.6.", "Its value", values.max(), about(-11.6, within=0.1))
    poor = "An ε-greedy policy is worth less than −44."
    sheet.claim(poor, "The better one's value", values[[2, -3]].max(), below(-44))
    finds, worth = "An actor-critic finds a nearly best random policy.", result.report.policy_values
    sheet.claim(finds, "The exact value of its policy", Measured.over_runs(worth), above(-13))
    late = Measured.over_runs(returns["Without"][:, -100:].mean(axis=1))
    nears = "REINFORCE comes near the best value."
    sheet.claim(nears, "The return in episodes 901 to 1,000", late, about(-11.6, within=1.5))
    gain = (returns["With a baseline"] - returns["Without"])[:, :200].mean(axis=1)
    faster = "With a baseline it learns much faster."
    sheet.claim(faster, "Its gain in return, to episode 200", Measured.over_runs(gain), above(10))
