import sys

from tdkit.cli import run

sys.exit(run())
