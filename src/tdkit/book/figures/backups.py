"""Backup diagrams.

Each shows what one update of its top node looks at. An arc takes the best of its branches, and
branches without one are averaged. Double Q-learning picks the ringed action by one estimate and
values it by the other. The λ methods blend backups of every length, and Q(λ) stops at the first
exploring action. Dyna-Q's dashed backups are drawn from its model. The last two in that row try
every action: wide TD on one shared draw, and model planning on all outcomes. The methods of the
last row differ from those above them in how they weigh each backup, or in having an actor too.
Prioritized sweeping plans on all the outcomes that it has seen.
"""

from tdkit.book import Sheet
from tdkit.plots.backups import draw_backup, label_nodes

SOURCE, PLACE = "Chapters 6, 7, 8 and 12", 160

# Each method's class, its name and its backups. A ~ marks one that is imagined.
ROWS = [
    {
        "TD0": ("TD(0)", "sas"),
        "Sarsa": ("Sarsa", "asa"),
        "QLearning": ("Q-learning", "asM"),
        "ExpectedSarsa": ("Expected\nSarsa", "asE"),
        "DoubleQLearning": ("Double\nQ-learning", "asD"),
        "AfterstateTD": ("Afterstate\nTD", "xsX"),
        "DynaQ": ("Dyna-Q", "asM ~asM ~asM"),
        "WideTD": ("Wide TD", "sV"),
        "ModelPlanning": ("Model\nplanning", "sW"),
    },
    {
        "MonteCarlo": ("Monte\nCarlo", "sasas:aT"),
        "NStepTD": ("n-step\nTD", "sasas:as"),
        "NStepSarsa": ("n-step\nSarsa", "asasa:sa"),
        "TreeBackup": ("Tree\nbackup", "asEsE:sE"),
        "TDLambda": ("TD(λ)", "sas sasas sasas:aT"),
        "SarsaLambda": ("Sarsa(λ)", "asa asasa asasa:aT"),
        "QLambda": ("Watkins's Q(λ)", "asM asasM asasa:sM"),
    },
    {
        "TDC": ("TDC(λ)", "sas sasas sasas:aT"),
        "EmphaticTD": ("Emphatic TD(λ)", "sas sasas sasas:aT"),
        "Retrace": ("Retrace(λ)", "asE asasE asasa:sE"),
        "ActorCritic": ("Actor-critic", "asa asasa asasa:aT"),
        "PrioritizedSweeping": ("Prioritized\nsweeping", "~sW"),
    },
]
WIDTH = 28


def draw(sheet: Sheet) -> None:
    [axes] = sheet.panels(width=10.8, height=9.3)
    for row, top in zip(ROWS, [0, -4.8, -14.2], strict=True):
        widths = [
            2 + 1.8 * (backups.count(" ") + backups.count("W")) for _, backups in row.values()
        ]
        gap, edge = (WIDTH - sum(widths)) / len(row), 0.0
        for (name, backups), width in zip(row.values(), widths, strict=True):
            axes.text(edge + (gap + width) / 2, top + 0.5, name, ha="center", va="bottom")
            for index, steps in enumerate(backups.split()):
                x = edge + gap / 2 + 1 + 1.8 * index + 0.9 * steps.count("W")
                draw_backup(axes, steps.lstrip("~"), x, top, imagined="~" in steps)
            edge += gap + width
    label_nodes(axes)
    axes.set(xlim=(0, WIDTH), ylim=(-21.7, 1.8), aspect="equal")
    axes.set_axis_off()
