"""Compiled-code plumbing."""

from tdkit.jit.compiler import inline, kernel

__all__ = ["inline", "kernel"]
