from tdkit.methods.method import rule
from tdkit.methods.q_learning import QLearning


@rule
class AfterstateTD(QLearning):
    """Learn the value of the position after the agent's move, before the world replies.

    It is Q-learning on values that all moves to the same position share.

    Attributes:
        symmetries: share values further, through the simulator's `canonical`.
    """

    symmetries: bool = True

    on_afterstates = True
    looks_ahead = True  # so that one look at each move serves both the choice and the target
