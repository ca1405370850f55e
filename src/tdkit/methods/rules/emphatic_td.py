from tdkit.jit import Record
from tdkit.methods import memory
from tdkit.methods.memory import scalars
from tdkit.methods.method import Method, rule, setting
from tdkit.methods.schedules import PerVisit
from tdkit.methods.step import Step
from tdkit.methods.traces import Traces
from tdkit.values import Values


@rule
class EmphaticTD(Method):
    """Prediction that is stable because it stresses the states that others' values rest on.

    The follow-on trace is F = 1 + γρF, with the previous step's γ, ρ and F, and the emphasis is
    M = λ + (1 − λ) F. With δ = R + γ V(S') − V(S) and z = ρ (γλ z + M ∇V(S)), the weights move by
    α δ z. Sutton and Barto, sections 11.8 and 12.11; Sutton, Mahmood and White (2016).
    """

    lam: float = setting(0.8, low=0, high=1)
    traces: Traces = memory.traces()
    follow_on: Record = scalars(carried=float)

    controls = False
    prediction_alpha = PerVisit(2000, start=0.005)  # the emphasis grows with the horizon

    def learn(self, q: Values, step: Step) -> None:
        error = step.reward + step.discount * q.value(step.next_state, 0) - q.value(step.state, 0)
        follow_on = 1 + self.follow_on.carried
        emphasis = self.lam + (1 - self.lam) * follow_on
        self.traces.scale(step.rho)
        self.traces.mark(q, step.state, 0, 0.0, step.rho * emphasis)
        self.traces.spread(q, error, step.discount * self.lam)
        self.follow_on.carried = abs(step.discount) * step.rho * follow_on

    def end(self, q: Values, step: Step) -> None:
        self.traces.clear()
        self.follow_on.carried = 0.0
