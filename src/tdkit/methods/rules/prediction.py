"""The rules that predict.

Under a fixed policy a world is a reward process, which has one action, so its action values are the
state values. ρ is the importance ratio of the action that the behaviour took. Where ρ is 1, each of
these is its control rule at work on a table with one column.
"""

from tdkit.methods.importance import Ratios, corrected
from tdkit.methods.memory import remembered
from tdkit.methods.method import rule, setting
from tdkit.methods.rules.n_step_sarsa import NStepSarsa
from tdkit.methods.rules.sarsa import Sarsa
from tdkit.methods.rules.sarsa_lambda import SarsaLambda
from tdkit.methods.step import Step
from tdkit.methods.traces import check_kind
from tdkit.values import Values


@rule
class TD0(Sarsa):
    """Prediction: move each state's value towards the reward plus the next state's value.

    The target is R + γ V(S'), and the step is αρ. Sutton and Barto, sections 6.1 and 11.1; Sutton
    (1988).
    """

    controls = False

    def learn(self, q: Values, step: Step) -> None:
        target = step.reward + step.discount * q.value(step.next_state, 0)
        q.move(step.state, 0, corrected(q, step.state, 0, target, step.rho))


@rule
class NStepTD(NStepSarsa):
    """Prediction from n rewards and the value of the state that follows them.

    The target is G = ρ (R + γ G') + (1 − ρ) V(S), n steps deep, which ends in V(Sₙ). Sutton and
    Barto, sections 7.1 and 7.4; Watkins (1989).
    """

    ratios: Ratios = remembered(Ratios.create)

    controls = False
    take_in = NStepSarsa.learn

    def learn(self, q: Values, step: Step) -> None:
        self.ratios.append(step.rho)
        self.take_in(q, step)

    def update_oldest(self, q: Values, step: Step) -> None:
        oldest = self.window.at(0)
        target = oldest.reward + oldest.discount * self.future(q, step)
        q.move(oldest.state, 0, corrected(q, oldest.state, 0, target, self.ratios.at(0)))
        self.window.drop_first()
        self.ratios.drop_first()

    def future(self, q: Values, step: Step) -> float:
        future = q.value(step.next_state, 0)
        for t in range(self.window.size() - 1, 0, -1):
            visit = self.window.at(t)
            target = visit.reward + visit.discount * future
            future = corrected(q, visit.state, 0, target, self.ratios.at(t))
        return future


@rule
class TDLambda(SarsaLambda):
    """Prediction with eligibility traces: "accumulating", "replacing" or "true-online".

    With δ = R + γ V(S') − V(S), the traces become z = ρ (γλ z + ∇V(S)), and the weights move by
    α δ z. Sutton and Barto, sections 12.2, 12.5 and 12.9; Sutton (1988).
    """

    trace: str = setting("accumulating", check=check_kind)

    controls = False
