"""Where estimates live."""

from tdkit.values.dense import DenseTable, State

# What a rule's `q` is: any store with the methods that DenseTable offers to rules.
Values = DenseTable

__all__ = ["DenseTable", "State", "Values"]
