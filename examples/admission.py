"""Which jobs should a workshop take on, when each one that waits costs money and room?"""

from dataclasses import dataclass
from typing import NamedTuple

import tdkit as td


class Offer(NamedTuple):
    jobs: int  # already in hand
    kind: int


@td.simulator
@dataclass
class Workshop:
    """One job is offered every hour."""

    actions: tuple = ("refuse", "admit")
    room: int = 12
    fees: tuple = (4.0, 8.0, 16.0)
    shares: tuple = (0.5, 0.3, 0.2)
    finish_chance: float = 0.5
    waiting_cost: float = 0.5
    gamma: str = "average"

    def reset(self, rng):
        return Offer(0, rng.choice(len(self.fees), p=self.shares))

    def legal(self, offer, action):
        return action == "refuse" or offer.jobs < self.room

    def step(self, offer, action, rng):
        admitted = action == "admit"
        jobs, finished = offer.jobs + admitted, rng.random() < self.finish_chance
        income = admitted * self.fees[offer.kind] - self.waiting_cost * jobs
        next_kind = rng.choice(len(self.fees), p=self.shares)
        return Offer(max(0, jobs - finished), next_kind), income, False


def main():
    shop = Workshop()

    def pays_its_way(offer):
        """The usual rule: admit a job whose fee covers its own wait. It ignores later jobs."""
        own_cost = shop.waiting_cost * (offer.jobs + 1) / shop.finish_chance
        is_worth_it = offer.jobs < shop.room and shop.fees[offer.kind] > own_cost
        return "admit" if is_worth_it else "refuse"

    policies = {
        "learned": td.train(shop, "q-learning").policy(),
        "optimal": td.solve(shop).policy,
        "pays its way": pays_its_way,
    }
    incomes = {name: td.evaluate(shop, policy).start_value for name, policy in policies.items()}

    print("Refuse from this many jobs in hand, and the income an hour\n")
    print(f"{'':14}", *(f"fee {fee:<4g}" for fee in shop.fees), "income")
    for name, policy in policies.items():
        limits = [
            next(jobs for jobs in range(shop.room + 1) if policy(Offer(jobs, kind)) == "refuse")
            for kind in range(len(shop.fees))
        ]
        print(f"{name:14}", *(f"{limit:<8}" for limit in limits), f"{incomes[name]:.2f}")
    return incomes


if __name__ == "__main__":
    main()
