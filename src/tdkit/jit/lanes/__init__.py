"""Running a part's method for many runs at once, each in one lane of LLVM's portable vectors.

The method is ordinary code for one run. It is compiled as usual, and its instructions are then
widened: each acts on all the lanes, and a mask says which of them took the branch that it is in.
"""

from tdkit.jit.lanes.calls import across, in_lane, last_of
from tdkit.jit.lanes.frame import bundle_at, move_lane, native_width, new_frame, seat, unseat

__all__ = [
    "across",
    "bundle_at",
    "in_lane",
    "last_of",
    "move_lane",
    "native_width",
    "new_frame",
    "seat",
    "unseat",
]
