"""How results show themselves in a notebook."""

from collections.abc import Iterable, Mapping
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl


def summary_html(
    facts: Mapping[str, str | None], frame: "pl.DataFrame | None" = None, notes: Iterable[str] = ()
) -> str:
    """Facts without a text are left out. All of it stays text."""
    left = 'style="text-align: left"'
    rows = (
        f"<tr><th {left}>{escape(label)}</th><td {left}>{escape(text)}</td></tr>"
        for label, text in facts.items()
        if text
    )
    table = "" if frame is None else frame._repr_html_()
    paragraphs = "".join(f"<p>{escape(note)}</p>" for note in notes)
    # The classes keep dollar signs from being read as mathematics.
    box = '<div class="tex2jax_ignore mathjax_ignore">'
    return f"{box}<table>{''.join(rows)}</table>{table}{paragraphs}</div>"
