from tdkit.methods import memory
from tdkit.methods.method import Method, rule, setting
from tdkit.methods.sample_model import SampleModel
from tdkit.methods.step import Step
from tdkit.values import Values


@rule
class DynaQ(Method):
    """Q-learning that also learns a model, and practises on it after each real step.

    The target is R + γ max Q(S', ·), for real steps and for those drawn from the model.
    Sutton and Barto, section 8.2; Sutton (1990).

    Attributes:
        planning: simulated steps for each real one.
    """

    planning: int = setting(10, low=0, high=10**6)
    model: SampleModel = memory.model()

    def learn(self, q: Values, step: Step) -> None:
        q.move(step.state, step.action, step.reward + step.discount * q.best(step.next_state))
        self.model.add(step)
        for _ in range(self.planning):
            pair = self.model.any_pair(step.rng)
            then = self.model.any_outcome(pair, step.rng)
            q.move(pair.state, pair.action, then.reward + then.discount * q.best(then.next_state))
