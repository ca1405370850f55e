"""Random streams: one word of state each, fixed by the seed, the run and the stream's name."""

import math
import operator
import zlib
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from tdkit.jit.compiler import Record, i64, u64
from tdkit.jit.intrinsics import WORD, Emitter, Typed, emitted
from tdkit.jit.memory import Memory

# The constants of Wang Yi's wyrand generator.
_INCREMENT, _MASK = u64(0x2D358DCCAA6C78A5), u64(0x8BB84B93962EACC9)

# A distribution of counts: (least, most, c, a, b, d, e, f, g), all floats, such that
# P(k + 1) / P(k) = c (a + b k) (d + e k) / ((k + 1) (f + g k)), which falls as k grows.
Law = tuple[float, float, float, float, float, float, float, float, float]


PRODUCT = "tdkit.wide_product"  # a function of its own, because lanes need another way to do it


@emitted(lambda *_: types.UniTuple(types.uint64, 2)(types.uint64, types.uint64))
def wide_product(emit: Emitter, left: Typed, right: Typed) -> list[ir.Value]:
    """The high and low words of a 128-bit product."""
    product = emit.call(PRODUCT, ir.LiteralStructType([WORD] * 2), left.value, right.value)
    if (function := product.callee).is_declaration:
        function.linkage = "linkonce_odr"
        function.attributes.add("readnone")
        function.attributes.add("nounwind")
        builder, wide = ir.IRBuilder(function.append_basic_block()), ir.IntType(128)
        whole = builder.mul(*(builder.zext(each, wide) for each in function.args))
        halves = [builder.trunc(half, WORD) for half in (builder.lshr(whole, wide(64)), whole)]
        builder.ret(cgutils.pack_struct(builder, halves))
    return [emit.builder.extract_value(product, index) for index in range(2)]


def stream_keys(seed: int, name: str, runs: np.ndarray) -> np.ndarray:
    """A well-mixed word for each of the numbered `runs` (the SplitMix64 sequence)."""
    base = np.random.SeedSequence([zlib.crc32(name.encode()), seed]).generate_state(1, np.uint64)
    keys = base + runs.astype(np.uint64) * u64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> u64(27))) * u64(0x94D049BB133111EB)
    return np.asarray(keys ^ (keys >> u64(31)))


class Stream(NamedTuple):
    """Draws for compiled code, under the names that NumPy's Generator uses."""

    counter: Record

    @classmethod
    def create(cls, memory: Memory, name: str, seed: int) -> "Stream":
        """The stream of this name, which goes on from where `memory` left it."""
        return cls(memory.record(name, lambda runs: stream_keys(seed, name, runs), word=np.uint64))

    def bits(self) -> int:
        word = self.counter.word + _INCREMENT
        self.counter.word = word
        high, low = wide_product(word, word ^ _MASK)
        return high ^ low

    def random(self) -> float:
        """Uniform on [0, 1)."""
        return i64(self.bits() >> u64(11)) * 2.0**-53

    def chance(self, probability: float) -> bool:
        """The same as `random() < probability`, but known several cycles sooner."""
        return self.is_below(i64(probability * 2.0**53))

    def is_below(self, odds: int) -> bool:
        """True with a chance of `odds` in 2**53."""
        return i64(self.bits() >> u64(11)) < odds

    def integers(self, high: int) -> int:
        """Uniform on 0 to `high` - 1."""
        return i64(wide_product(self.bits(), high)[0])

    def fraction(self: "Stream | PythonStream") -> float:
        """`random()`, for a draw that may only ever be compared. Other streams make use of that."""
        return self.random()

    def listed(self: "Stream | PythonStream", law: Law) -> int:
        """A count that follows `law` or, as here, -1 to leave the drawing to the caller."""
        return -1

    def keeps(self: "Stream | PythonStream", log_chance: float, d: float) -> bool:
        """Whether to accept a proposal for a gamma draw of shape `d` + 1/3."""
        return math.log(1 - self.random()) < log_chance

    def standard_normal(self: "Stream | PythonStream") -> float:
        while True:  # Marsaglia's polar method
            x, y = 2 * self.random() - 1, 2 * self.random() - 1
            square = x * x + y * y
            if 0 < square < 1:
                return x * math.sqrt(-2 * math.log(square) / square)


class PythonStream:
    """A `Stream` for ordinary Python, whose integers do not wrap round by themselves."""

    def __init__(self, word: int) -> None:
        self.word = word

    def bits(self) -> int:
        self.word = (self.word + int(_INCREMENT)) % 2**64
        high, low = divmod(self.word * (self.word ^ int(_MASK)), 2**64)
        return high ^ low

    def random(self) -> float:
        return (self.bits() >> 11) * 2.0**-53

    def integers(self, high: int) -> int:
        return self.bits() * operator.index(high) >> 64

    fraction, listed, keeps = Stream.fraction, Stream.listed, Stream.keeps
    standard_normal = Stream.standard_normal
