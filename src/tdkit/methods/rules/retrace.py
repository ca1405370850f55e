from tdkit.methods.exploration import Target, check_other_target
from tdkit.methods.memory import remembered
from tdkit.methods.method import rule, setting
from tdkit.methods.rules.q_lambda import QLambda
from tdkit.methods.schedules import PerVisit
from tdkit.methods.step import Step
from tdkit.methods.traces import check_kind
from tdkit.values import Values


@rule
class Retrace(QLambda):
    """Off-policy traces that fade by c = λ min(1, ρ), so that no product of ratios can explode.

    With δ = R + γ Σ π(a | S') Q(S', a) − Q(S, A), the traces become z = γ c z + ∇Q(S, A), and the
    weights move by α δ z. Munos, Stepleton, Harutyunyan and Bellemare (2016). A state's value is
    not given its action, so in prediction δ counts by ρ, and c takes effect a step later. That is
    V-trace with no limit on ρ, from Espeholt and others (2018).

    Attributes:
        target: the policy to learn about in `train`, as for ExpectedSarsa.
    """

    target: Target = setting("greedy", check=check_other_target)
    trace: str = setting("accumulating", check=check_kind)
    of_states: bool = remembered(lambda allocator: allocator.n_columns == 1)

    defaults = {"alpha": PerVisit(150, start=0.2)}  # accumulating traces overshoot from 1

    def learn(self, q: Values, step: Step) -> None:
        ahead, c = step.policy.expected(q, step.next_state), self.lam * min(1.0, step.rho)
        error = step.reward + step.discount * ahead - q.value(step.state, step.action)
        if self.of_states:
            self.traces.mark(q, step.state, 0, 0.0)
            self.traces.spread(q, step.rho * error, step.discount * c)
        else:
            self.traces.scale(c)
            self.traces.mark(q, step.state, step.action, 0.0)
            self.traces.spread(q, error, step.discount)
