"""How much should a shop order each day, when demand is random and orders take two days?"""

import itertools
from typing import NamedTuple

import tdkit as td


@td.simulator
class Shop(NamedTuple):
    """A state is (stock this morning, units that arrive tomorrow). An action is today's order."""

    n_actions: int = 7
    shelf: int = 12
    visitors: int = 8
    buy_chance: float = 0.35
    price: float = 10
    unit_cost: float = 5
    delivery_fee: float = 4
    holding_cost: float = 0.5
    gamma: float = 0.95

    def reset(self, rng):
        return 4, 0

    def legal(self, state, order):
        return state[0] + state[1] + order <= self.shelf

    def step(self, state, order, rng):
        stock, arriving = state
        sold = min(stock, rng.binomial(self.visitors, self.buy_chance))
        costs = self.unit_cost * order + self.delivery_fee * (order > 0)
        profit = self.price * sold - costs - self.holding_cost * (stock - sold)
        return (stock - sold + arriving, order), profit, False


def min_max(low, high, shop):
    """The usual rule: when what is held and on its way falls to `low`, top it up to `high`."""
    return lambda state: min(high - sum(state), shop.n_actions - 1) if sum(state) <= low else 0


def main():
    shop = Shop()
    learned, best = td.train(shop, "q-learning").policy(), td.solve(shop)
    levels = itertools.combinations(range(shop.shelf + 1), 2)
    rules = {pair: td.evaluate(shop, min_max(*pair, shop)).start_value for pair in levels}
    pair = max(rules, key=rules.get)

    print("Order, by stock this morning (across) and units arriving tomorrow (down)")
    for name, policy in ("learned", learned), ("optimal", best.policy):
        print(f"\n{name:8}", *range(9))
        for arriving in range(5):
            print(f"{arriving:<8}", *(policy((stock, arriving)) for stock in range(9)))
    profits = {
        "learned": td.evaluate(shop, learned).start_value,
        "optimal": best.start_value,
        f"best min-max rule {pair}": rules[pair],
    }
    print(f"\nExpected profit at gamma {shop.gamma}")
    for name, profit in profits.items():
        print(f"  {name:26}{profit:8.2f}")
    return profits


if __name__ == "__main__":
    main()
