import numpy as np

from tdkit.jit import Tape
from tdkit.methods.memory import STATE, table, tape
from tdkit.methods.method import Method, rule
from tdkit.methods.schedules import PerVisit
from tdkit.methods.step import Step
from tdkit.values import Values


@rule
class MonteCarlo(Method):
    """Wait until the episode ends, then move each value towards the return that followed.

    Attributes:
        first_visit: learn only from each pair's first visit in an episode.
    """

    first_visit: bool = False
    episode: Tape = tape(state=STATE, action=np.int32, counts=bool, reward=float, discount=float)
    seen: np.ndarray = table(bool)

    defaults = {"alpha": PerVisit(10, end=0.001)}  # whole returns are noisy
    prediction_alpha = PerVisit()  # the plain average
    is_on_policy = True
    looks_ahead = True  # a cut-off episode's return ends in the value of what would have followed

    def learn(self, q: Values, step: Step) -> None:
        visit = self.episode.append()
        visit.state, visit.action = step.state, step.action
        visit.reward, visit.discount = step.reward, step.discount
        visit.counts = not (self.first_visit and self.seen[step.state, step.action])
        self.seen[step.state, step.action] = True

    def end(self, q: Values, step: Step) -> None:
        future = q.value(step.next_state, step.next_action)
        for t in range(self.episode.size() - 1, -1, -1):
            visit = self.episode.at(t)
            future = visit.reward = visit.reward + visit.discount * future  # now the whole return
        for t in range(self.episode.size()):
            visit = self.episode.at(t)
            self.seen[visit.state, visit.action] = False
            if visit.counts:
                q.move(visit.state, visit.action, visit.reward)
        self.episode.keep(0)
