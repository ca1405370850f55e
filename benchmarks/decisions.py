"""Lost sales beside DynaPlex: the exact optimum, and a policy where there are billions of states.

Each job has a process of its own, so that its CPU time and its peak memory are its own too.
`python -m benchmarks.decisions exact` leaves out the second part, which takes a quarter of an hour.
"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

import numpy as np

from benchmarks.timing import one_core, show

DEMAND = 5.0


def shop(lead, penalty, most, cap):
    import tdkit as td

    @td.simulator
    @dataclass
    class LostSales:
        """A state is the shelf, and then what arrives on each of the coming days."""

        lead: int
        penalty: float
        n_actions: int
        cap: int
        gamma: str = "average"

        def reset(self, rng):
            return np.zeros(self.lead, np.int64)

        def legal(self, pipeline, order):
            return order == 0 or pipeline.sum() + order <= self.cap

        def step(self, pipeline, order, rng):
            surplus = pipeline[0] - rng.poisson(DEMAND)
            tomorrow = np.append(pipeline[1:], order)
            tomorrow[0] += max(surplus, 0)
            return tomorrow, -max(surplus, -self.penalty * surplus), False

    return LostSales(lead, float(penalty), most + 1, cap)


def their_shop(lead, penalty):
    from dynaplex import DiscreteDist
    from dynaplex.models.lost_sales import LostSalesMDP

    return LostSalesMDP(float(penalty), 1.0, lead, DiscreteDist.poisson(DEMAND))


def our_optimum():
    import tdkit as td

    world = shop(5, 9, 8, 37)
    return lambda: td.solve(world), lambda solution: -solution.start_value


def their_optimum():
    from dynaplex import ExactSolver

    model = their_shop(5, 9)
    return lambda: ExactSolver(model).solve(), lambda solved: solved.cost


def our_policy(seed, steps=None):
    import tdkit as td

    world = shop(10, 4, 11, 10**9)

    def cost(result):
        return -td.evaluate(world, result.policy(), episodes=100, seed=1).start_value

    return lambda: td.train(world, seed=seed, steps=steps), cost


def their_policy():
    import dynaplex
    from dynaplex.models.lost_sales import BaseStockPolicy, LostSalesFeaturizer

    model = their_shop(10, 4)

    def first_generation():
        with tempfile.TemporaryDirectory() as root:
            options = {"features": LostSalesFeaturizer, "machine": "laptop", "verbose": False}
            options["torch_threads"] = 1  # idle threads spin, which would count against it
            return dynaplex.DCL(model, BaseStockPolicy(model), root=root, **options).run(1)[0]

    def cost(agent):
        comparer = dynaplex.PolicyComparer(model, number_of_trajectories=1024, horizon=2000)
        return comparer.assess(agent).mean

    return first_generation, cost


def measure(job, arguments):
    """In the job's own process. Imports are left out of its time, and compiling is not."""

    def seconds():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    work, cost = globals()[job](*json.loads(arguments))
    began = seconds()
    result = work()
    spent, peak = seconds() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps({"seconds": spent, "mb": peak / 1e3, "cost": cost(result)}))


def run(job, *arguments):
    command = [sys.executable, "-m", __spec__.name, job.__name__, json.dumps(arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


def median(rounds):
    return {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}


def described(found):
    return f"cost {found['cost']:.5f}, {found['seconds']:.2f} s, {found['mb']:.0f} MB"


def exact():
    print(f"Our first solve, which compiles unless that is cached: {described(run(our_optimum))}")
    with one_core():
        pairs = [(run(our_optimum), run(their_optimum)) for _ in range(3)]
    ours, theirs = (median(rounds) for rounds in zip(*pairs, strict=True))
    print(f"Ours: {described(ours)}\nExactSolver: {described(theirs)}")
    show("Lead time 5, solved: over ExactSolver", theirs["seconds"] / ours["seconds"], 3)
    show("Its peak memory over ours", theirs["mb"] / ours["mb"], 1)


def large():
    with one_core():
        theirs = run(their_policy)
    print(f"DCL's first generation: {described(theirs)}")
    ours = median([run(our_policy, seed) for seed in range(5)])
    print(f"Our default, the median of five seeds: {described(ours)}")
    show("Lead time 10, finished: over DCL", theirs["seconds"] / ours["seconds"], 5)
    for steps in 2 ** np.arange(21, 31):
        early = median([run(our_policy, seed, int(steps)) for seed in range(3)])
        if early["cost"] <= theirs["cost"]:
            detail = f"{steps:,} steps: {described(early)}"
            show("Its cost passed: over DCL", theirs["seconds"] / early["seconds"], 10, detail)
            break


def main():
    if len(sys.argv) == 3:
        measure(*sys.argv[1:])
        return
    for part in [exact] if sys.argv[1:] == ["exact"] else [exact, large]:
        part()


if __name__ == "__main__":
    main()
