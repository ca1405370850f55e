"""The options that commands share, and how their text becomes Python values."""

import ast
import inspect
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import tdkit as td
from tdkit.errors import InputError, suggestion
from tdkit.source_files import load_class, names_a_class
from tdkit.tables.writing import TABLES

if TYPE_CHECKING:
    from tdkit.methods import Method
    from tdkit.policies.given import AnyPolicy
    from tdkit.worlds.world import World


def value(text: str) -> object:
    """A number, true, false or a list as Python would read it; anything else stays text."""
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text.lower(), text))
    except (ValueError, SyntaxError, TypeError):
        return text


def number_option(help: str, metavar: str = "N") -> object:
    """The library checks the value, so that both interfaces give the same message."""
    return Option(
        parser=lambda text: value(str(text)), metavar=metavar, help=help, show_default=False
    )


def _pair_option(name: str, about: str, example: str) -> object:
    return Option(name, metavar="KEY=VALUE", help=f"{about}, such as {example}.")


WORLD_HELP = (
    "A name from `tdkit list`, a Gymnasium id, file.py:Class, or a .txt, .csv or .npz file."
)
POLICY_HELP = 'A saved result, a table of states and actions, "optimal" or "random".'
Behaviour = Annotated[
    str | None, Option(help="Another policy, likewise, that takes the actions meanwhile.")
]
_SCHEDULE_HELP = "a number, 'Decay(1, 0.1, steps=1e5)' or 'PerVisit(100)'. [default: a schedule]"

Count = int | None
Number = float | None
Several = list[str] | None
WorldName = Annotated[str, Argument(metavar="WORLD", help=WORLD_HELP)]
WorldOrResume = Annotated[str | None, Argument(metavar="WORLD", help=WORLD_HELP)]
Resume = Annotated[Path | None, Option(metavar="FILE", help="Carry on from a saved result.")]
ChangedWorld = Annotated[
    bool, Option("--changed-world", help="With --resume: carry on in WORLD, though it has changed.")
]
N = Annotated[Count, number_option("The steps of an n-step method.")]
Lam = Annotated[Number, number_option("Lambda, for a method with traces.", "X")]
Trace = Annotated[str | None, Option(help="accumulating, replacing or true-online.")]
Planning = Annotated[Count, number_option("Planning updates for each real step.")]
Keywords = Annotated[Several, _pair_option("--with", "An option of the world", "is_slippery=false")]
Masks = Annotated[bool, Option(help="Obey the environment's action masks.")]
Live = Annotated[
    bool | None,
    Option(help="Always step the environment, or always trust its table.", show_default=False),
]
TimeLimit = Annotated[Count, number_option("Cut episodes off after this many steps.")]
GAMMA_HELP = "or average, for reward per unit of time. [default: the world's own, else 0.99]"
Gamma = Annotated[Any, number_option(f"The discount, {GAMMA_HELP}", "X")]
Horizon = Annotated[Count, number_option("Count only this many steps.")]
Noise = Annotated[float, number_option("Act at random this often.", "X")]
Episodes = Annotated[Count, number_option("The episodes of each run.")]
Steps = Annotated[Count, number_option("The steps of each run. [default: to suit the world]")]
Runs = Annotated[Count, number_option("Independent runs. [default: 1]")]
Seed = Annotated[Any, number_option("The seed. [default: 0]")]
Threads = Annotated[Count, number_option("[default: all cores]")]
Initial = Annotated[
    Number,
    number_option("The starting value of every estimate, or a list by state. [default: 0]", "X"),
]
Alpha = Annotated[str | None, Option(metavar="X", help=f"The step size: {_SCHEDULE_HELP}")]
Epsilon = Annotated[
    str | None, Option(metavar="X", help="The chance of a random action, likewise.")
]
Temperature = Annotated[str | None, Option(metavar="X", help="Explore by softmax, likewise.")]
Settings = Annotated[Several, _pair_option("--set", "A method's own setting", "target=greedy")]
FEATURES_HELP = (
    "tiles, 'Tiles(16, 8)', 'Bins(10)', 'Fourier(5)', 'NTuples(...)', network, a matrix in a .npy "
    "or .csv file, file.py:name for your own, or table. [default: to suit the world]"
)
Features = Annotated[str | None, Option(metavar="SPEC", help=FEATURES_HELP)]
Json = Annotated[bool, Option("--json", help="Print JSON in place of the table.")]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Draw it to a .png, .svg or .pdf file.")]


def method_option(default: str) -> object:
    return Option(help=f"A name from `tdkit list`, or file.py:Class. [default: {default}]")


def out_option(help: str) -> object:
    return Option(metavar="FILE", help=help)


def given(**options: object) -> dict[str, Any]:
    """Those that the user has set, so that the library's defaults apply to the rest."""
    return {name: option for name, option in options.items() if option is not None}


def pairs(texts: Several) -> dict[str, Any]:
    found = {}
    for text in texts or []:
        key, equals, rest = text.partition("=")
        if not equals:
            raise InputError(f"{text!r} has no value; write it as KEY=VALUE.")
        found[key.strip().replace("-", "_")] = value(rest.strip())
    return found


def make_world(name: str, keywords: Several, **options: object) -> "World":
    from tdkit.logs import is_fit, load_fit

    source: Any = load_fit(name) if is_fit(name) else name
    return td.make(source, **given(**options) | pairs(keywords))


def optional_world(
    resume: Path | None, name: str | None, keywords: Several, **options: object
) -> Any:
    """The world. None if it is left to the result that is resumed."""
    if name is None and resume is None:
        raise InputError("Name a world, such as Taxi-v4 or cliff, or give --resume.")
    return make_world(name, keywords, **options) if name else None


def make_policy(
    name: str,
    world: "World",
    gamma: float | str | None,
    run: int = 0,
    horizon: int | None = None,
    features: str | None = None,
) -> tuple["AnyPolicy", float | str | None]:
    """The policy, and the gamma to judge it at: `gamma` if given, else that of its training."""
    from tdkit.policies.file import read_policy
    from tdkit.results.saving import lacks_its_world

    if name == "random":
        return name, gamma
    if name == "optimal":
        return td.solve(world, gamma, horizon=horizon).policy, gamma
    if Path(name).suffix.lower() in TABLES:
        return read_policy(name, world), gamma
    needs_code = not (world.model or world.is_live) and lacks_its_world(name)
    saved = td.load(name, world if needs_code else None, features=make_features(features))
    if not isinstance(saved, td.Result | td.Agent):
        raise InputError(f"{name} holds no policy; give a file that train has saved.")
    policy = saved.policy(run) if isinstance(saved, td.Result) else saved.policy()
    return policy, saved.gamma if gamma is None else gamma


def make_method(name: str, options: dict[str, object]) -> "Method":
    from tdkit.methods import as_rule

    rule = as_rule(name)
    settings = {key: setting(key, text) for key, text in options.items()}
    known = rule.setting_names()
    if unknown := sorted(settings.keys() - known):
        hint = suggestion(unknown[0], known, f"it has {', '.join(known)}")
        raise InputError(f"{rule.name} has no setting {unknown[0]!r}; {hint}")
    return rule(**settings)


def make_features(text: str | None) -> Any:
    if text is None or text.lower() == "table":
        return None if text is None else False
    if names_a_class(text):
        own = load_class(text)
        is_bare = inspect.isfunction(own) or hasattr(own, "__array__")
        return td.Features(own) if is_bare else own
    if Path(text).suffix.lower() in (".npy", ".csv"):
        from tdkit.features.matrix import read_matrix

        return read_matrix(Path(text))
    call = text if "(" in text else f"{text}()"
    return _called(
        "features", call, [td.Tiles, td.Bins, td.Fourier, td.NTuples, td.Network], FEATURES_HELP
    )


def setting(name: str, text: object) -> Any:
    if isinstance(text, str) and "(" in text:
        return _called(name, text, [td.Decay, td.PerVisit], _SCHEDULE_HELP)
    return value(text) if isinstance(text, str) else text


def _called(name: str, text: str, kinds: list[type], help: str) -> object:
    """Text such as `Decay(1, 0, steps=100)`, read without running it."""
    try:
        call: Any = ast.parse(text.strip(), mode="eval").body
        kind = {kind.__name__.lower(): kind for kind in kinds}[call.func.id.lower()]
        keywords = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
        return kind(*map(ast.literal_eval, call.args), **keywords)
    except InputError:
        raise
    except (AttributeError, KeyError, SyntaxError, TypeError, ValueError):
        examples = help.partition(". [")[0]
        raise InputError(f"{text!r} will not do for {name}; give {examples}.") from None
