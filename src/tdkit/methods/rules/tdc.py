from tdkit.methods import memory
from tdkit.methods.memory import weights
from tdkit.methods.method import Method, rule, setting
from tdkit.methods.schedules import PerVisit
from tdkit.methods.settings import checked_schedule
from tdkit.methods.step import Step
from tdkit.methods.traces import Traces
from tdkit.methods.weights import SecondWeights
from tdkit.values import Values


@rule
class TDC(Method):
    """Prediction that follows the gradient of the projected Bellman error, and so is stable.

    With δ = R + γ V(S') − V(S), features x and traces z = ρ (γλ z + x), the weights move by
    α (δ z − γ (1 − λ) (z·h) x'), and second weights h by ηα (δ z − (h·x) x). Sutton and Barto,
    sections 11.7 and 12.11; Sutton and others (2009), and Maei (2011), who calls it GTD(λ).

    Attributes:
        eta: the step size of h, as a multiple of alpha. It may be a schedule.
    """

    lam: float = setting(0.8, low=0, high=1)
    eta: float = setting(1.0, check=lambda given: checked_schedule("eta", given, low=0))
    traces: Traces = memory.traces()
    h: SecondWeights = weights()

    controls = False
    prediction_alpha = PerVisit(5000, start=0.1)  # it learns more slowly than TD does

    def learn(self, q: Values, step: Step) -> None:
        error = step.reward + step.discount * q.value(step.next_state, 0) - q.value(step.state, 0)
        self.traces.scale(step.rho)
        alpha = self.traces.mark(q, step.state, 0, 0.0, step.rho)  # the traces hold α z
        correction = step.discount * (1 - self.lam) * self.traces.dot(self.h)
        self.h.add(q, step.state, 0, -self.eta * alpha * self.h.value(q, step.state, 0))
        self.traces.add_to(self.h, self.eta * error)
        self.traces.spread(q, error, step.discount * self.lam)
        self.traces.nudge(q, step.next_state, 0, -correction)

    def end(self, q: Values, step: Step) -> None:
        self.traces.clear()
