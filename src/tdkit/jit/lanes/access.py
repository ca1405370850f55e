"""Reading and writing memory at another address in each lane.

Plain loads and stores beat the processor's gathers and scatters, above all where neighbouring words
can be read at once. An idle lane reads and writes a spare place, so that nothing branches.
"""

from tdkit.jit.lanes.listing import Listing, Value

Pointers = list[Value]  # one for each lane


def load(out: Listing, scalar: str, pointers: Pointers) -> Value:
    return out.gathered([out.load(scalar, each) for each in pointers])


def load_pair(out: Listing, pointers: Pointers) -> list[Value]:
    """The word there and the next, as two vectors of floats."""
    pairs = [out.load("<2 x double>", each) for each in pointers]
    even, odd = _joined(out, pairs[::2]), _joined(out, pairs[1::2])
    picks = [lane + lane % 2 * (out.width - 1) for lane in range(out.width)]
    return [out.shuffled(even, odd, [pick + word for pick in picks]) for word in range(2)]


def store(out: Listing, value: Value, pointers: Pointers) -> None:
    for each, pointer in zip(out.scalars(value), pointers, strict=True):
        out.store(each, pointer)


def add(out: Listing, amount: Value, pointers: Pointers) -> None:
    """To a count in memory, which then need never be in a vector."""
    for pointer in pointers:
        out.store(out.binary("add", out.load(amount.type, pointer), amount), pointer)


def prefetch(out: Listing, pointers: Pointers) -> None:
    for pointer in pointers:
        out.do(f"call void @llvm.prefetch.p0({pointer}, i32 0, i32 3, i32 1)")


def _joined(out: Listing, vectors: list[Value]) -> Value:
    while len(vectors) > 1:
        picks = range(2 * out.width // len(vectors))
        vectors = [
            out.shuffled(a, b, picks) for a, b in zip(vectors[::2], vectors[1::2], strict=True)
        ]
    return vectors[0]
