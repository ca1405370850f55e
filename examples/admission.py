"""Which jobs should a workshop take on, when each one that waits costs money and room?"""

from typing import NamedTuple

import tdkit as td

REFUSE, ADMIT = 0, 1


@td.simulator
class Workshop(NamedTuple):
    """A state is (jobs in hand, kind of the job on offer). One job is offered every hour."""

    n_actions: int = 2
    room: int = 12
    fees: tuple = (4.0, 8.0, 16.0)
    shares: tuple = (0.5, 0.3, 0.2)
    finish_chance: float = 0.5
    waiting_cost: float = 0.5
    gamma: float = 0.98

    action_names = "refuse", "admit"

    def reset(self, rng):
        return 0, rng.choice(len(self.fees), p=self.shares)

    def legal(self, state, action):
        return action == REFUSE or state[0] < self.room

    def step(self, state, action, rng):
        finished = rng.random() < self.finish_chance
        return self.hour(state, action, finished, rng.choice(len(self.fees), p=self.shares))

    def hour(self, state, action, finished, next_kind):
        jobs, kind = state[0] + action, state[1]
        income = action * self.fees[kind] - self.waiting_cost * jobs
        return (max(0, jobs - finished), next_kind), income, False


def exact_model(shop):
    """The same workshop as a list of outcomes, which can be solved."""

    def outcomes(state, action):
        if shop.legal(state, action):
            for finished, chance in (True, shop.finish_chance), (False, 1 - shop.finish_chance):
                for kind, share in enumerate(shop.shares):
                    yield chance * share, *shop.hour(state, action, finished, kind)

    start = {(0, kind): share for kind, share in enumerate(shop.shares)}
    return td.explore(outcomes, start, shop.n_actions, gamma=shop.gamma)


def main():
    shop = Workshop()
    model = exact_model(shop)

    def pays_its_way(state):
        """The usual rule: admit a job whose fee covers its own wait. It ignores later jobs."""
        jobs, kind = state
        own_cost = shop.waiting_cost * (jobs + 1) / shop.finish_chance
        return int(jobs < shop.room and shop.fees[kind] > own_cost)

    policies = {
        "learned": td.train(shop).policy(),
        "optimal": td.solve(model).policy,
        "pays its way": pays_its_way,
    }
    incomes = {name: td.evaluate(model, policy).start_value for name, policy in policies.items()}

    print(f"Refuse from this many jobs in hand, and the expected income at gamma {shop.gamma}\n")
    print(f"{'':14}", *(f"fee {fee:<4g}" for fee in shop.fees), "income")
    for name, policy in policies.items():
        limits = [
            next(jobs for jobs in range(shop.room + 1) if policy((jobs, kind)) == REFUSE)
            for kind in range(len(shop.fees))
        ]
        print(f"{name:14}", *(f"{limit:<8}" for limit in limits), f"{incomes[name]:.2f}")
    return incomes


if __name__ == "__main__":
    main()
