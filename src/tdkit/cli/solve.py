from pathlib import Path
from typing import Annotated

import typer

import tdkit as td
from tdkit.cli import destinations, output
from tdkit.cli import options as o
from tdkit.tables.cells import cell


def solve(
    world: o.WorldName,
    gamma: o.Gamma = None,
    method: Annotated[
        str, typer.Option(help="auto, value-iteration or policy-iteration.")
    ] = "auto",
    horizon: o.Horizon = None,
    tolerance: Annotated[float, typer.Option(help="The error bound to aim for.")] = 1e-9,
    epsilon: o.Noise = 0.0,
    keywords: o.Keywords = None,
    masks: o.Masks = True,
    live: o.Live = None,
    out: Annotated[Path | None, o.out_option("Write the policy (.csv, .xlsx, .parquet).")] = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Find the optimum of a world that has a model, or of a simulator."""
    destinations.check(out, plot=plot, inputs=[world])
    made = o.make_world(world, keywords, masks=masks, live=live)
    best = td.solve(
        made, gamma, method=method, horizon=horizon, tolerance=tolerance, epsilon=epsilon
    )
    with destinations.written((out, best.policy.to_csv), (plot, best.plot)):
        if as_json:
            names = "gamma", "horizon", "method", "start_value", "error_bound", "exact", "v"
            found = {"world": best.world.name} | {name: getattr(best, name) for name in names}
            found |= {"states": best.states} if made.form() else {}
            output.show_json(found | {"policy": best.policy.actions})
            return
        facts = {
            "World": str(best.world),
            "Model": best.basis,
            "Method": best.method,
            "Gamma": cell(best.gamma),
            "Horizon": cell(best.horizon),
            "Optimal value": cell(best.start_value),
            "Error bound": f"{best.error_bound:.2g}",
        }
        output.show_facts(facts)
        output.show_arrows(best.first_policy)
