"""A fit for someone who has to act on it: the answer, the cases at risk, and how far to trust it.

The command and the report show the same sentences and tables, which are made here.
"""
