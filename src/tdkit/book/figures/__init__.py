"""One file for each figure. A file here is found by its name, with no list to add it to.

Its docstring gives a title on the first line, and then the caption. `SOURCE` says where the figure
comes from, `PLACE` is its place on the page, and `draw(sheet)` measures, draws and checks.
"""
