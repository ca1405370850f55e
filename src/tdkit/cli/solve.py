from pathlib import Path
from typing import Annotated

import typer

from tdkit.cli import options as o
from tdkit.cli import output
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
    """Find the exact optimum of a world that has a model."""
    import tdkit as td

    o.check_outputs(out, plot)
    made = o.make_world(world, keywords, masks=masks, live=live)
    best = td.solve(
        made, gamma, method=method, horizon=horizon, tolerance=tolerance, epsilon=epsilon
    )
    if out:
        best.policy.to_csv(out)
    if as_json:
        names = "gamma", "horizon", "method", "start_value", "error_bound", "v"
        facts = {"world": made.name} | {name: getattr(best, name) for name in names}
        output.show_json(facts | {"policy": best.policy.actions})
    else:
        output.show_facts(
            {
                "World": str(made),
                "Method": best.method,
                "Gamma": cell(best.gamma),
                "Horizon": cell(best.horizon),
                "Optimal value": cell(best.start_value),
                "Error bound": f"{best.error_bound:.2g}",
            }
        )
        output.show_arrows(best.first_policy)
    if plot:
        best.plot(plot)
