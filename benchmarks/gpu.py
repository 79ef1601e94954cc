"""Run the GPU tests, then the GPU benchmarks. It needs no network, no data and no install, only pytest.

python benchmarks/gpu.py

The tests fit, interrupt and resume each mode, and compare every method's captured steps with uncaptured ones. The
benchmarks time the paper's step, every method's step, and embedding.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]
COMMANDS = (
    "-m pytest -q -m gpu --tb=short --show-capture=no --disable-warnings",
    "benchmarks/step.py --device cuda --seconds 2",
    "benchmarks/methods.py --device cuda --rounds 1",
    "benchmarks/embed.py --device cuda --random-weights",
)


def main():
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA device here.")
    environment = os.environ | {"PYTHONPATH": str(ROOT / "src"), "HF_HUB_OFFLINE": "1"}
    start, failed = time.monotonic(), []
    for command in COMMANDS:
        print(f"\n$ python {command}", flush=True)
        if subprocess.run([sys.executable, *command.split()], cwd=ROOT, env=environment).returncode:
            failed.append(command)
    print(f"\nTook {time.monotonic() - start:.0f} s.")
    sys.exit(f"Failed: {'; '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
