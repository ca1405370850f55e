"""Compiled-code plumbing."""

from tdkit.jit.bundle import Bundle, close_run, open_run
from tdkit.jit.compiler import Record, i64, inline, kernel, u64
from tdkit.jit.memory import Memory
from tdkit.jit.random import Stream
from tdkit.jit.tape import Tape

__all__ = [
    "Bundle",
    "Memory",
    "Record",
    "Stream",
    "Tape",
    "close_run",
    "i64",
    "inline",
    "kernel",
    "open_run",
    "u64",
]
