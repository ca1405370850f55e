"""Draws the small backup diagrams of the method table: `python docs/images/draw_backups.py`."""

from pathlib import Path

from matplotlib.figure import Figure

from tdkit.book.figures.backups import ROWS
from tdkit.plots.backups import draw_backup

INCHES_PER_STEP = 0.3

for method, (_, text) in (ROWS[0] | ROWS[1] | ROWS[2]).items():
    backups = text.split()
    width, height = 1.8 * len(backups) + 0.2, max(len(each.lstrip("~")) for each in backups)
    margin = 1.0 * ("W" in text)  # for a backup over all outcomes
    width, height = width + 2 * margin, height + margin
    picture = Figure((width * INCHES_PER_STEP, height * INCHES_PER_STEP), dpi=80)
    axes = picture.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(0.5 - height, 0.5))
    axes.set_axis_off()
    for index, steps in enumerate(backups):
        draw_backup(axes, steps.lstrip("~"), 1 + margin + 1.8 * index, 0, imagined="~" in steps)
    picture.savefig(Path(__file__).with_name("backups") / f"{method}.png")
