from tdkit.errors import InputError
from tdkit.methods.memory import remembered
from tdkit.methods.method import Method, rule, setting
from tdkit.methods.schedules import PerVisit
from tdkit.methods.step import Step
from tdkit.methods.swept_model import SweptModel
from tdkit.values import State, Values
from tdkit.values.protocols import Rng


@rule
class PrioritizedSweeping(Method):
    """Counts what each action has led to, and plans on those counts between the real steps.

    Q(s, a) is the mean of R + γ max Q(S', ·) over all the tries of a in s, which is the answer of
    batch TD. States are backed up in the order of how much they may have changed, and actions
    head for what is uncertain. Sutton and Barto, sections 6.3 and 8.4; Moore and Atkeson (1993).

    Attributes:
        planning: updates for each real step. Those that are not needed are saved for later.
        optimism: how much uncertainty attracts it. At 0 it is greedy, so give it an epsilon.
    """

    planning: int = setting(50, low=0, high=10**6)
    optimism: float = setting(1.0, low=0, high=10**6)
    model: SweptModel = remembered(SweptModel.create, by_state=True)

    defaults = {"alpha": PerVisit()}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.alpha not in (None, PerVisit()):
            raise InputError(f"{self.name} gives all its steps the same weight; leave alpha out.")

    def learn(self, q: Values, step: Step) -> None:
        self.model.add(q, step)
        self.model.allow(self.planning)
        while self.model.has_work():
            self.model.back_up(q, self.model.agenda.pop())

    def choose(self, q: Values, state: State, rng: Rng) -> int:
        chosen, best, ties = 0, 0.0, 0
        for index in range(q.n_legal(state)):
            action = q.nth_legal(state, index)
            worth = self.model.hoped_for(state, action)
            if not ties or worth > best:
                chosen, best, ties = action, worth, 1
            elif worth == best:
                ties += 1
                chosen = action if rng.integers(ties) == 0 else chosen
        return chosen
