"""Runs the benchmarks, each beside its peers, and prints their tables.

Usage: run.py [script[:part] ...], as in `run.py paths:reading against_keras`. Default: all.
"""

import subprocess
import sys
from pathlib import Path

SCRIPTS = (
    "paths",
    "networks",
    "shortcuts",
    "against_keras",
    "scale",
    "methods",
    "errors",
    "tabular",
    "particles",
    "assignment",
    "analysis",
    "deployment",
)

failed = []
for wanted in sys.argv[1:] or SCRIPTS:
    script, *parts = wanted.split(":")
    if script not in SCRIPTS:
        sys.exit(f"There is no benchmark '{script}'. Known: {', '.join(SCRIPTS)}")
    print(f"\n# {wanted}", flush=True)
    if subprocess.run(
        [sys.executable, Path(__file__).with_name(f"{script}.py"), *parts]
    ).returncode:
        failed.append(wanted)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
