import numpy as np

from tdkit.jit import Record, Tape
from tdkit.methods.importance import MeanRatios, Ratios, corrected
from tdkit.methods.memory import STATE, by_feature, remembered, tape
from tdkit.methods.method import Method, rule
from tdkit.methods.schedules import PerVisit
from tdkit.methods.step import Step
from tdkit.values import Values


@rule
class MonteCarlo(Method):
    """Wait until the episode ends, then move each value towards the return that followed.

    The target is G = R₁ + γ R₂ + γ² R₃ + …, to the end. Under another behaviour, G counts by the
    product W of its steps' ratios. Sutton and Barto, sections 5.1, 5.4 and 5.5; Singh and Sutton
    (1996) compare first visits with every visit.

    Attributes:
        first_visit: learn only from each pair's first visit in an episode.
        weighted: under another behaviour, estimate Σ W G / Σ W. Ordinary importance sampling takes
            the mean of W G instead, which has no bias and far more variance.
    """

    first_visit: bool = False
    weighted: bool = True
    episode: Tape = tape(state=STATE, action=np.int32, counts=bool, reward=float, discount=float)
    seen: np.ndarray = by_feature(bool)
    ratios: Ratios = remembered(Ratios.create)
    means: MeanRatios = remembered(MeanRatios.create)

    defaults = {"alpha": PerVisit(10, end=0.001)}  # whole returns are noisy
    prediction_alpha = PerVisit()  # the plain average
    is_on_policy = True
    looks_ahead = True  # a cut-off episode's return ends in the value of what would have followed

    def learn(self, q: Values, step: Step) -> None:
        visit = self.episode.append()
        visit.state, visit.action = step.state, step.action
        visit.reward, visit.discount = step.reward, step.discount
        visit.counts = not self.first_visit or self.set_seen(q, visit, True)
        self.ratios.append(step.rho)

    def end(self, q: Values, step: Step) -> None:
        future = q.value(step.next_state, step.next_action)
        for t in range(self.episode.size() - 1, -1, -1):
            visit = self.episode.at(t)
            future = visit.reward = visit.reward + visit.discount * future  # now the whole return
        self.ratios.compound()
        for t in range(self.episode.size()):
            visit = self.episode.at(t)
            if self.first_visit:
                self.set_seen(q, visit, False)
            if visit.counts:
                q.move(visit.state, visit.action, self.aim(q, visit, self.ratios.at(t)))
        self.episode.keep(0)
        self.ratios.clear()

    def aim(self, q: Values, visit: Record, ratio: float) -> float:
        if not self.weighted:
            return ratio * visit.reward
        share = self.means.relative(q, visit.state, visit.action, ratio)
        return corrected(q, visit.state, visit.action, visit.reward, share)

    def set_seen(self, q: Values, visit: Record, seen: bool) -> bool:
        """Returns whether that is news for any of the pair's weights."""
        news = False
        for index in range(q.n_weights(visit.state, visit.action)):
            row, column, _ = q.gradient(visit.state, visit.action, index)
            news |= self.seen[row, column] != seen
            self.seen[row, column] = seen
        return news
