from tdkit.errors import InputError
from tdkit.methods import memory
from tdkit.methods.method import Method, rule, setting
from tdkit.methods.step import Step
from tdkit.methods.traces import CUTOFF, Traces, check_kind
from tdkit.values import Values


@rule
class QLambda(Method):
    """Watkins's Q(lambda): Q-learning with traces, which are cut at each non-greedy action.

    With δ = R + γ max Q(S', ·) − Q(S, A), the traces become z = γλ z + ∇Q(S, A), and the weights
    move by α δ z. Sutton and Barto, section 12.10; Watkins (1989).

    Attributes:
        trace: "replacing" or "accumulating".
        cutoff: a trace that has faded to this share of its start is dropped.
    """

    lam: float = setting(0.8, low=0, high=1)
    trace: str = setting("replacing", check=check_kind)
    cutoff: float = setting(CUTOFF, low=0, high=1)
    traces: Traces = memory.traces()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.trace == "true-online":
            raise InputError(f"{self.name} has no true-online form; use replacing or accumulating.")

    def learn(self, q: Values, step: Step) -> None:
        value = q.value(step.state, step.action)
        if value < q.best(step.state):
            self.traces.clear()
        error = step.reward + step.discount * q.best(step.next_state) - value
        self.traces.mark(q, step.state, step.action, 0.0)
        self.traces.spread(q, error, step.discount * self.lam)

    def end(self, q: Values, step: Step) -> None:
        self.traces.clear()
