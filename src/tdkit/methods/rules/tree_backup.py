from tdkit.methods.exploration import Target, check_other_target
from tdkit.methods.method import rule, setting
from tdkit.methods.rules.n_step_sarsa import NStepSarsa
from tdkit.methods.step import Step
from tdkit.values import Values


@rule
class TreeBackup(NStepSarsa):
    """Off-policy over n steps: the actions not taken enter by their estimates.

    The target is G = R + γ Σ π(a | S') Q(S', a) + γ π(A' | S') (G' − Q(S', A')), n steps deep.
    Sutton and Barto, section 7.5; Precup, Sutton and Singh (2000).

    Attributes:
        target: the policy to learn about, as for ExpectedSarsa.
    """

    target: Target = setting("greedy", check=check_other_target)

    is_on_policy = False
    looks_ahead = False

    def future(self, q: Values, step: Step) -> float:
        future = step.policy.expected(q, step.next_state)
        for t in range(self.window.size() - 1, 0, -1):
            visit = self.window.at(t)
            news = visit.reward + visit.discount * future - q.value(visit.state, visit.action)
            share = step.policy.probability(q, visit.state, visit.action)
            future = step.policy.expected(q, visit.state) + share * news
        return future
