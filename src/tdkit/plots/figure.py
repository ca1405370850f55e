"""The look that all figures share, and how they are saved."""

import io
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from tdkit.errors import InputError
from tdkit.files import PathLike, write_file

# Okabe and Ito's colours, which stay distinct under colour blindness.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"
_FORMATS = "png", "svg", "pdf", "jpg"
_STYLE: Any = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
}


class Picture(Figure):
    """A figure that shows itself in a notebook without pyplot, and so is freed like any object."""

    def _repr_png_(self) -> bytes:
        return png(self)


def png(picture: Figure) -> bytes:
    """The bytes of a PNG file."""
    picture.savefig(buffer := io.BytesIO(), format="png")
    return buffer.getvalue()


def panels(count: int = 1, width: float = 5.6, height: float = 3.9) -> tuple[Picture, list[Axes]]:
    """Side by side, each of this size in inches."""
    with matplotlib.rc_context(_STYLE):
        picture = Picture((count * width, height), dpi=130, layout="constrained")
        return picture, list(picture.subplots(1, count, squeeze=False)[0])


def objective_label(gamma: float | str) -> str:
    """For a title."""
    return "average reward" if isinstance(gamma, str) else f"γ = {gamma:g}"


def plain(text: object) -> str:
    """A user's text, kept from being read as mathematics."""
    return str(text).replace("$", r"\$")


def picture_format(path: PathLike) -> str:
    """The format that `path` asks for."""
    if (suffix := Path(path).suffix.lower().removeprefix(".")) not in _FORMATS:
        raise InputError(f"{path} names no picture format; end it in .png, .svg, .pdf or .jpg.")
    return suffix


def saved(picture: Figure, path: PathLike | None) -> Figure:
    """The picture, after writing it to `path` if there is one."""
    if path is not None:
        write_file(path, partial(picture.savefig, format=picture_format(path)))
    return picture
