"""Each kind of LLVM's instructions on numbers, as the same on vectors."""

import re

from llvmlite.binding import ValueKind, ValueRef

from tdkit.jit.lanes.flow import CannotWiden
from tdkit.jit.lanes.listing import Listing, Value, element
from tdkit.jit.random import PRODUCT

_TWO_WORDS = "{ i64, i64 }"
BYTES = {"i8": 1, "i16": 2, "i32": 4, "float": 4, "i64": 8, "double": 8, "ptr": 8}

_DIVISIONS = {"udiv", "sdiv", "urem", "srem"}
_ARITHMETIC = {"add", "sub", "mul", "and", "or", "xor", "shl", "lshr", "ashr"}
_ARITHMETIC |= {"fadd", "fsub", "fmul", "fdiv", "frem"}
_CASTS = {"trunc", "zext", "sext", "sitofp", "uitofp", "fptosi", "fptoui", "fpext", "fptrunc"}
_SAME_BITS = {"bitcast", "inttoptr", "ptrtoint"}
# These give the same bits on vectors. Any other function of numbers is called for each lane.
_EXACT = re.compile(
    r"llvm\.(fabs|sqrt|copysign|floor|ceil|trunc|rint|[su](min|max)|fsh[lr]"
    r"|[su](add|sub)\.sat|[su](add|sub|mul)\.with\.overflow)(?=\.\w+$)"
)
_COMPARISON = re.compile(r"= [if]cmp (?:samesign )?(\w+) ")
_STRIDE = re.compile(r"getelementptr (?:inbounds |nuw |nusw )*(?:\[(\d+) x )?(\w+)\]?, ")


def literal(operand: ValueRef) -> Value:
    """A constant, as one number."""
    scalar = str(operand.type)
    if operand.value_kind in (ValueKind.undef_value, ValueKind.poison_value):
        return Value(element(scalar), "undef")
    is_global = operand.value_kind is ValueKind.global_variable
    text = f'@"{operand.name}"' if is_global else str(operand).removeprefix(f"{scalar} ")
    return Value(element(scalar), f"ptrtoint (ptr {text} to i64)" if scalar == "ptr" else text)


def stride(step: ValueRef) -> int:
    """The bytes that a `getelementptr` goes on by for each unit of its index."""
    found = _STRIDE.search(str(step))
    if not found or found[2] not in BYTES:
        raise CannotWiden(str(step))
    return int(found[1] or 1) * BYTES[found[2]]


def stepped(out: Listing, step: ValueRef, base: Value, *indices: Value) -> Value:
    """The address that a `getelementptr` gives, for one lane or for all."""
    if [each.type for each in indices] != [base.type]:
        raise CannotWiden(str(step))
    size = Value("i64", str(stride(step)))
    size = size if base.type == "i64" else out.constant(*size)
    return out.binary("add", base, out.binary("mul", indices[0], size))


def is_lane_by_lane(opcode: str, callee: str) -> bool:
    """Whether vectors have no instruction for it."""
    return opcode in _DIVISIONS or (
        opcode == "call" and not _EXACT.match(callee) and callee != PRODUCT
    )


def computed(out: Listing, mask: Value, instruction: ValueRef, first: Value, *rest: Value) -> Value:
    """Without the flags that promise no overflow, since an idle lane holds anything at all."""
    opcode, kind = instruction.opcode, out.vector(scalar := str(instruction.type))
    if opcode in _ARITHMETIC:
        return out.binary(opcode, first, *rest)
    if opcode in _DIVISIONS:
        return out.binary(opcode, first, out.select(mask, rest[0], out.constant(scalar, 1)))
    if opcode in ("sitofp", "uitofp") and (first.type, scalar) == (out.words, "double"):
        return _as_double(out, first, opcode == "sitofp")
    if opcode in _CASTS or opcode in _SAME_BITS:
        return out.cast(opcode if opcode in _CASTS else "bitcast", first, kind)
    if opcode in ("fneg", "freeze"):
        return out.put(kind, f"{opcode} {first}")
    if opcode == "select" and not kind.startswith("{"):
        return out.select(first, *rest)
    text = str(instruction)
    if opcode in ("icmp", "fcmp") and (found := _COMPARISON.search(text)):
        return out.put(kind, f"{opcode} {found[1]} {first}, {rest[0].name}")
    if opcode == "extractvalue":
        return out.put(kind, f"extractvalue {first}, {text.rpartition(' ')[2]}")
    if opcode == "getelementptr":
        return stepped(out, instruction, first, *rest)
    raise CannotWiden(text)


def _as_double(out: Listing, whole: Value, is_signed: bool) -> Value:
    """Most processors would convert a lane at a time. This writes each half into a mantissa."""
    bias, doubles = is_signed << 31, out.vector("double")
    high = out.binary("lshr", whole, out.constant("i64", 32))
    high = out.binary("xor", high, out.constant("i64", 0x453 << 52 | bias))  # 2**84 more
    low = out.binary("and", whole, out.constant("i64", 2**32 - 1))
    low = out.binary("or", low, out.constant("i64", 0x433 << 52))  # 2**52 more
    excess = out.constant("double", f"0x{0x453 << 52 | bias | 1 << 20:X}")
    high = out.binary("fsub", out.cast("bitcast", high, doubles), excess)
    return out.binary("fadd", high, out.cast("bitcast", low, doubles))


def _wide_product(out: Listing, left: Value, right: Value) -> Value:
    """Long multiplication, since vectors multiply only 32 bits by 32."""

    def high(word: Value) -> Value:
        return out.binary("lshr", word, out.constant("i64", 32))

    def low(word: Value) -> Value:
        return out.binary("and", word, out.constant("i64", 2**32 - 1))

    def joined(lower: Value, upper: Value) -> Value:
        """Their low halves. Written with shifts, LLVM would see a product, and do it by lanes."""
        halves = [out.cast("bitcast", each, f"<{2 * out.width} x i32>") for each in (lower, upper)]
        picks = [n + n % 2 * (2 * out.width - 1) for n in range(2 * out.width)]
        return out.cast("bitcast", out.shuffled(halves[0], halves[1], picks), out.words)

    lows = out.binary("mul", low(left), low(right))
    first = out.binary("add", out.binary("mul", high(left), low(right)), high(lows))
    second = out.binary("mul", low(left), high(right))
    second = out.binary("add", second, joined(first, out.constant("i64", 0)))
    top = out.binary("add", out.binary("mul", high(left), high(right)), high(first))
    both = Value(out.vector(_TWO_WORDS), "poison")
    for index, word in enumerate([out.binary("add", top, high(second)), joined(lows, second)]):
        both = out.put(both.type, f"insertvalue {both}, {word}, {index}")
    return both


def called(out: Listing, call: ValueRef, values: list[Value]) -> Value:
    (*operands, function), returns = call.operands, str(call.type)
    kind, kinds, name = out.vector(returns), {str(each.type) for each in operands}, function.name
    if name == PRODUCT:
        return _wide_product(out, *values)
    if exact := _EXACT.match(name):
        return out.intrinsic(kind, f"{exact[1]}.v{out.width}{name.rpartition('.')[2]}", values)
    is_pure = name.startswith("llvm.") or {returns, *kinds} <= {"float", "double"}
    if not (is_pure and name and kinds) or "ptr" in {returns, *kinds}:
        raise CannotWiden(f"a call of {name}")
    by_operand = (  # some of LLVM's functions insist on a constant
        [literal(operand)] * out.width if operand.is_constant else out.scalars(value)
        for operand, value in zip(operands, values, strict=True)
    )
    return out.gathered([out.call(returns, f'"{name}"', a) for a in zip(*by_operand, strict=True)])
