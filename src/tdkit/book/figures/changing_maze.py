"""When the model is wrong: the blocking maze and the shortcut maze.

A wall moves at the dotted line. At first the gap is on the right, and then on the left; or at first
on the left, and then on both sides. Dyna-Q+ plans with a bonus of κ√τ for an action that it has
not tried for τ steps. It is written here as a user's rule, at α = 1, ε = 0.1 and γ = 0.95.
"""

from typing import Any

import numpy as np

import tdkit as td
from tdkit.book import Measured, Sheet, above, below

SOURCE, PLACE = "Examples 8.2 and 8.3, Figures 8.4 and 8.5", 152

EVERY = 100  # steps between the points of a curve
# The wall before and after, the step at which it moves, the last step, the planning steps and κ.
MAZES = {
    "Blocking": ("########.", ".########", 1000, 3000, 10, 1e-4),
    "Shortcut": (".########", ".#######.", 3000, 6000, 50, 1e-3),
}


@td.rule
class DynaQPlus:
    """Dyna-Q on the latest outcome of each action. With `kappa` at 0, it is the book's Dyna-Q."""

    planning: int = 10
    kappa: float = 1e-3
    clock = td.memory.scalars(steps=int)
    states = td.memory.tape(state=td.memory.STATE)
    tried = td.memory.table(int)  # on which step
    model = td.memory.table([("next", int), ("reward", float), ("discount", float)])

    def learn(self, q: Any, step: Any) -> None:
        q.move(step.state, step.action, step.reward + step.discount * q.best(step.next_state))
        if not self.tried[step.state].any():  # an untried action is taken to change nothing
            self.states.append().state = step.state
            for untried in self.model[step.state]:
                untried.next, untried.discount = step.state, 0.95
        self.clock.steps += 1
        self.tried[step.state, step.action] = self.clock.steps
        last = self.model[step.state, step.action]
        last.next, last.reward, last.discount = step.next_state, step.reward, step.discount
        planned = 0
        while planned < self.planning:
            state = self.states.at(step.rng.integers(self.states.size())).state
            action = step.rng.integers(q.n_legal(state))
            last, when = self.model[state, action], self.tried[state, action]
            if when or self.kappa:
                reward = last.reward + self.kappa * np.sqrt(self.clock.steps - when)
                q.move(state, action, reward + last.discount * q.best(last.next))
                planned += 1


def maze(wall: str) -> Any:
    rows = "........G", ".........", ".........", wall, ".........", "...S....."
    return td.make("\n".join(rows), step_reward=0, goal_reward=1)


def draw(sheet: Sheet) -> None:
    early, late = {}, {}
    for title, axes in sheet.each(list(zip(MAZES, sheet.panels(2), strict=True))):
        before, after, change, end, planning, bonus = MAZES[title]
        steps = np.arange(EVERY, end + 1, EVERY)
        for name, kappa in sheet.each([("Dyna-Q+", bonus), ("Dyna-Q", 0)]):
            method: Any = DynaQPlus(alpha=1, epsilon=0.1, planning=planning, kappa=kappa)  # type: ignore[call-arg]
            result = td.train(maze(before), method, 0.95, steps=EVERY, **sheet.scale(500, 20))
            goals = [result.episodes]
            for done in steps[:-1]:
                world = maze(after) if done == change else None
                result = result.resume(steps=EVERY, world=world, threads=sheet.threads)
                goals.append(result.episodes)
            sheet.curve(axes, name, steps, Measured.over_runs(np.transpose(goals)))
            early[title, name] = Measured.over_runs(goals[change // EVERY - 1])
            late[title, name] = Measured.over_runs(goals[-1] - goals[-11])
        axes.axvline(change, color="black", linestyle=":", linewidth=1.2)
        axes.set(title=f"{title} maze", xlabel="Step", ylabel="Cumulative reward")

    goals_late, long_way = "Goals in the last 1,000 steps", "; the long way allows 62.5"
    gap = late["Blocking", "Dyna-Q+"] - late["Blocking", "Dyna-Q"]
    recovers = "Once its path is blocked, Dyna-Q+ finds the other one sooner than Dyna-Q."
    sheet.claim(recovers, f"{goals_late}, less Dyna-Q's", gap, above(0))
    stays = "Dyna-Q never switches to the shortcut."
    sheet.claim(stays, goals_late + long_way, late["Shortcut", "Dyna-Q"], below(62.5))
    finds = "Dyna-Q+ finds the shortcut."
    sheet.claim(finds, goals_late + long_way, late["Shortcut", "Dyna-Q+"], above(62.5))
    gap = early["Shortcut", "Dyna-Q+"] - early["Shortcut", "Dyna-Q"]
    leads = "Dyna-Q+ does better even before the shortcut opens."
    sheet.claim(leads, "Goals by step 3,000, less Dyna-Q's", gap, above(0))
