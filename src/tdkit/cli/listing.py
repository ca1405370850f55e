from pathlib import Path
from typing import Annotated

from tdkit.cli import destinations, output
from tdkit.cli import options as o


def list_names(
    out: Annotated[Path | None, o.out_option("Write the list as a table.")] = None,
    as_json: o.Json = False,
) -> None:
    """Show the worlds and the methods."""
    import gymnasium as gym

    from tdkit.methods import PLANNERS, RULES
    from tdkit.worlds.builtin import BUILT_IN

    destinations.check(out)
    toy_text = [id for id, spec in gym.registry.items() if ".toy_text." in str(spec.entry_point)]
    classic = ["MountainCar-v0", "CartPole-v1", "Acrobot-v1"]
    lists = {
        "worlds": {name: _first_line(build) for name, build in BUILT_IN.items()}
        | dict.fromkeys(toy_text + classic, "From Gymnasium."),
        "methods": {name: _first_line(rule) for name, rule in (RULES | PLANNERS).items()},
    }
    rows = [
        {"kind": kind.removesuffix("s"), "name": name, "about": about}
        for kind, entries in lists.items()
        for name, about in entries.items()
    ]
    with destinations.written((out, lambda path: destinations.write_rows(rows, path))):
        if as_json:
            output.show_json(lists)
            return
        output.show_rows(lists["worlds"].items(), ["World", ""])
        print("Any other Gymnasium id with discrete actions works too.\n")
        output.show_rows(lists["methods"].items(), ["Method", ""])


def _first_line(documented: object) -> str:
    return (documented.__doc__ or "").partition("\n")[0]
