from pathlib import Path
from typing import Annotated, Any

import typer

import tdkit as td
from tdkit.cli import destinations, evaluate_log, output
from tdkit.cli import options as o
from tdkit.errors import InputError
from tdkit.tables.cells import cell, with_interval
from tdkit.tables.writing import write_table

_WORLD_HELP = f"{o.WORLD_HELP} Or a log with actions, or a saved fit of one."
_POLICY_HELP = (
    f"{o.POLICY_HELP} On a log: such a table, an action to take everywhere, file.py:function, a "
    'saved fit, or "random".'
)


@evaluate_log.with_log_options
def evaluate(
    world: Annotated[str, typer.Argument(metavar="WORLD", help=_WORLD_HELP)],
    policy: Annotated[str, typer.Argument(help=_POLICY_HELP)],
    run: Annotated[int, typer.Option(help="Which run of a saved result.")] = 0,
    gamma: o.Gamma = None,
    horizon: o.Horizon = None,
    epsilon: o.Noise = 0.0,
    episodes: Annotated[int | None, typer.Option(help="Use so many rollouts.")] = None,
    seed: o.Seed = 0,
    features: Annotated[
        str | None, typer.Option(metavar="FILE.py:NAME", help="Your own, if the policy has them.")
    ] = None,
    keywords: o.Keywords = None,
    masks: o.Masks = True,
    live: o.Live = None,
    time_limit: o.TimeLimit = None,
    out: Annotated[Path | None, o.out_option("Write each state's exact value as a table.")] = None,
    as_json: o.Json = False,
    **log_options: Any,
) -> None:
    """Find what a policy earns, in a world or from a log.

    In a world it is found exactly or by rollouts. A log is read with the options of fit.

    A saved policy is judged at the gamma it was trained with, unless --gamma is given.
    """
    destinations.check(out, inputs=[world, policy, features])
    log_options = o.given(**log_options)
    of_worlds = o.given(horizon=horizon, episodes=episodes, features=features, out=out, live=live)
    of_worlds |= o.given(time_limit=time_limit, epsilon=epsilon or None, run=run or None)
    of_worlds |= {"with": keywords} if keywords else {}
    if fit := evaluate_log.fit_of(world, policy, gamma, log_options, list(of_worlds)):
        evaluate_log.show(fit, policy, as_json)
        return
    made = o.make_world(world, keywords, masks=masks, live=live, time_limit=time_limit)
    chosen, gamma = o.make_policy(policy, made, gamma, run, horizon, features)
    worth = td.evaluate(
        made, chosen, gamma, horizon=horizon, epsilon=epsilon, episodes=episodes, seed=seed
    )
    if out and worth.v is None:
        raise InputError("Rollouts give no value for each state; leave out --out, and use --json.")
    with destinations.written((out, lambda path: write_table(worth.table(), path))):
        if as_json:
            found = {name: value for name, value in vars(worth).items() if name != "reached"}
            found |= {"world": worth.world.name, "horizon": horizon, "exact": worth.exact}
            output.show_json(found | ({"states": worth.states} if worth.reached else {}))
            return
        interval = None if worth.exact else worth.interval
        is_average = isinstance(worth.gamma, str)
        value = with_interval(worth.start_value, interval) + " per unit of time" * is_average
        facts = {
            "World": str(worth.world),
            "Gamma": cell(worth.gamma),
            "Horizon": cell(horizon),
            "Policy value": f"{value}, {worth.basis}",
            "Terminates": None if is_average else f"{worth.end_probability:.1%} of episodes",
        }
        output.show_facts(facts)
        output.show_notes(worth.notes)
