"""A legend that can cover nothing."""

from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

_GAP = 0.5  # inches, for the ticks and the axis label
_CHARACTERS_AN_INCH = 11


def legend_below(axes: Axes) -> None:
    """In as many columns as fit. Axes with nothing labelled, or with a legend, stay as they are."""
    labels = axes.get_legend_handles_labels()[1]
    if not labels or axes.get_legend():
        return
    figure = axes.figure
    inches = figure.bbox.width / figure.dpi / len(figure.axes)
    columns = int(inches * _CHARACTERS_AN_INCH / (max(map(len, labels)) + 6))
    axes.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=axes.transAxes + ScaledTranslation(0, -_GAP, figure.dpi_scale_trans),
        ncols=max(1, columns),
        frameon=False,
        fontsize=9,
        columnspacing=1.2,
    )
