from tdkit.methods import memory
from tdkit.methods.actor import Actor
from tdkit.methods.method import rule, setting
from tdkit.methods.rules.sarsa_lambda import SarsaLambda
from tdkit.methods.schedules import Decay, Schedule
from tdkit.methods.step import Step
from tdkit.values import Values


@rule
class ActorCritic(SarsaLambda):
    """Learn a stochastic policy π by its gradient, with Sarsa(λ) as the critic.

    With V(s) = Σ π(a | s) Q(s, a) and δ = R + γ V(S') − V(S), the actor's traces become
    z = γλ z + ∇ ln π(A | S), and its weights move by β δ z. π is the softmax of linear preferences.
    Sutton and Barto, sections 13.5 and 13.6; Barto, Sutton and Anderson (1983).

    Attributes:
        beta: the actor's step size. The default is relative to the usual size of δ.
    """

    beta: Schedule = setting(Decay(0.04, 0.005, steps=1_000_000, scaled=True), low=0)
    actor: Actor = memory.actor()

    criticise = SarsaLambda.learn

    def learn(self, q: Values, step: Step) -> None:
        ahead = step.policy.expected(q, step.next_state)
        error = step.reward + step.discount * ahead - step.policy.expected(q, step.state)
        self.actor.mark(q, step.state, step.action, self.beta)  # type: ignore[arg-type]
        self.actor.spread(error, step.discount * self.lam)
        self.criticise(q, step)

    def end(self, q: Values, step: Step) -> None:
        self.actor.clear()
        self.traces.clear()
