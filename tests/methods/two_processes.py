"""Run under torchrun by test_every_method.py: trains the named methods, and saves each process's predictions."""

import sys
from pathlib import Path

import torch

from tailwise.core import ranks
from tailwise.training.loop import train

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from toy_features import feature_setup, held_out_logits

    ranks.join(torch.device("cpu"))
    logits = {method: held_out_logits(train(feature_setup(method, steps=10))[0]) for method in sys.argv[2:]}
    torch.save(logits, Path(sys.argv[1]) / f"{ranks.rank()}.pt")
