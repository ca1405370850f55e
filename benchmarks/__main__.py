"""`python -m benchmarks [NAME ...]` runs the named files, or all, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

files = sorted(Path(__file__).parent.glob("[a-z]*.py"))
for name in sys.argv[1:] or [file.stem for file in files if "def main(" in file.read_text()]:
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
