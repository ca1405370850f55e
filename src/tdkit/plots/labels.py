"""Users' names as labels in a picture."""

import re

_WORDS = re.compile(r"\S+\s*|\s+")
_PARTS = re.compile(r"[^_/-]+[_/-]*\s*|.")  # of a word that is too long, such as a_long_name


def wrapped(name: str, width: int, lines: int, longest_word: int) -> str:
    """Broken only between words. What there is no room for gives way to an ellipsis.

    It is the beginning that gives way, since a state with a history ends with the present.
    """
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    found = [""]
    words = _WORDS.findall(name)
    parts = (
        [word] if len(word.rstrip()) <= longest_word else _PARTS.findall(word) for word in words
    )
    for word in reversed([part for each in parts for part in each]):
        if found[0] and len((word + found[0]).rstrip()) > width:
            found.insert(0, "")
        found[0] = word + found[0]
    kept = [line.rstrip() for line in found[-lines:]]
    kept = [line if len(line) <= longest_word else f"…{line[1 - longest_word :]}" for line in kept]
    return "…" * (len(found) > lines and kept[0][:1] != "…") + "\n".join(kept)
