"""A legend that can cover nothing."""

from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

_CHARACTERS_AN_INCH = 13


def legend_below(axes: Axes) -> None:
    """In as many columns as fit. Axes with nothing labelled, or with a legend, stay as they are."""
    labels = axes.get_legend_handles_labels()[1]
    if not labels or axes.get_legend():
        return
    figure = axes.figure
    inches = figure.bbox.width / figure.dpi / len(figure.axes)
    columns = int(inches * _CHARACTERS_AN_INCH / (max(map(len, labels)) + 6))
    # The ticks and the axis label hang below the axes.
    axis = axes.xaxis.get_tightbbox() if axes.axison else None
    gap = (axes.bbox.y0 - axis.y0) / figure.dpi if axis else 0
    axes.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=axes.transAxes + ScaledTranslation(0, -gap, figure.dpi_scale_trans),
        ncols=max(1, columns),
        frameon=False,
        fontsize=9,
        columnspacing=1.2,
    )
