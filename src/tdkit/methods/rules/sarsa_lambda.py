from tdkit.jit import Record
from tdkit.methods import memory
from tdkit.methods.memory import scalars
from tdkit.methods.method import Method, rule, setting
from tdkit.methods.step import Step
from tdkit.methods.traces import CUTOFF, Traces, check_kind
from tdkit.values import Values


@rule
class SarsaLambda(Method):
    """Sarsa whose errors reach back along the path, fading by gamma × lam at each step.

    With δ = R + γ Q(S', A') − Q(S, A), the traces become z = γλ z + ∇Q(S, A), and the weights move
    by α δ z. Sutton and Barto, section 12.7; Rummery and Niranjan (1994). Replacing traces are from
    Singh and Sutton (1996), and true online ones from van Seijen and Sutton (2014).

    Attributes:
        trace: "replacing", "accumulating" or "true-online".
        cutoff: a trace that has faded to this share of its start is dropped.
    """

    lam: float = setting(0.8, low=0, high=1)
    trace: str = setting("replacing", check=check_kind)
    cutoff: float = setting(CUTOFF, low=0, high=1)
    traces: Traces = memory.traces()
    previous: Record = scalars(next_value=float)

    is_on_policy = True
    looks_ahead = True

    def learn(self, q: Values, step: Step) -> None:
        value = q.value(step.state, step.action)
        next_value = q.value(step.next_state, step.next_action)
        error = step.reward + step.discount * next_value - value
        # How far the last update moved this value, which true online traces correct for.
        drift = value - self.previous.next_value if self.traces.dutch else 0.0
        self.previous.next_value = next_value
        self.traces.scale(step.rho)  # which is 1, unless it predicts under another behaviour
        self.traces.mark(q, step.state, step.action, drift, step.rho)
        self.traces.spread(q, error + drift, step.discount * self.lam)

    def end(self, q: Values, step: Step) -> None:
        self.traces.clear()
