"""Run the GPU tests, then time the paper's step. It needs no network, no data and no install, only pytest.

python benchmarks/gpu.py

The tests fit, interrupt and resume each mode, and compare every method's captured steps with uncaptured ones.
"""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]
# The project's own `addopts` need pytest-xdist.
PYTEST = "-m pytest -q -m gpu -o addopts=--import-mode=importlib --tb=short --show-capture=no --disable-warnings"
# Only these are collected, as the others import packages that a GPU machine may lack.
TEST_FILES = sorted(path for path in ROOT.glob("tests/**/test_*.py") if b"mark.gpu" in path.read_bytes())
COMMANDS = (
    " ".join([PYTEST, *(path.relative_to(ROOT).as_posix() for path in TEST_FILES)]),
    "benchmarks/step.py --device cuda --seconds 2",
)


def run_python(arguments, timeout=None):
    """In the clone, offline, and without the machine's own pytest plugins. Returns the exit status."""
    settings = {"PYTHONPATH": str(ROOT / "src"), "HF_HUB_OFFLINE": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    print(f"\n$ python {shlex.join(arguments)}", flush=True)
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, env=os.environ | settings, timeout=timeout).returncode


def main():
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA device here.")
    start = time.monotonic()
    failed = [command for command in COMMANDS if run_python(command.split())]
    print(f"\nTook {time.monotonic() - start:.0f} s.")
    sys.exit(f"Failed: {'; '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
