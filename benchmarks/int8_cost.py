"""The balanced accuracy that 8-bit matrices cost. On CUDA their arithmetic is imitated in floating point.

    python benchmarks/int8_cost.py [--data ../shared/data] [--device cuda]

Labels-only heads on up to 15 images a class, scored on the rest; the mean of four splits of the same images.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from default_learner import learn
from sklearn.metrics import balanced_accuracy_score
from torch import Tensor

from tailwise.core.devices import pick_device
from tailwise.data.decode import decode_batches
from tailwise.data.listing import list_labeled
from tailwise.encoders.backbones import load_pretrained
from tailwise.encoders.int8 import Int8Linear
from tailwise.encoders.int8_transformer import Int8Transformer
from tailwise.encoders.pretrained import SMALL
from tailwise.stats.splits import Labels

PER_CLASS = {"cifar100-test": 100, "plankton": 70}


class Imitated(Int8Linear):
    def _pack(self, codes: Tensor) -> None:
        self.weight, self.gain, self.shift = codes.float(), self.gain.to(codes.device), self.shift.to(codes.device)

    def _multiply(self, codes: Tensor, step: float, zero: int, bias: Tensor | None) -> Tensor:
        return (codes.float() - zero) @ self.weight.T * (self.steps * step) + (0 if bias is None else bias)


def accuracy(features: np.ndarray, labels: np.ndarray, seed: int) -> float:
    random, classes = np.random.default_rng(seed), [np.flatnonzero(labels == label) for label in np.unique(labels)]
    train = np.concatenate([random.permutation(rows)[: min(15, len(rows) // 3)] for rows in classes])
    test = np.setdiff1d(np.arange(len(labels)), train)
    head = learn(features[train], Labels.of(labels[train]), cross_validate=False).best.head
    return 100 * balanced_accuracy_score(labels[test], head.logits(features[test]).argmax(1))


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--device", default="auto", type=pick_device)
    parser.add_argument("--model", default=SMALL)
    parser.add_argument("--img-size", type=int, default=168)
    parser.add_argument("--classes", type=int, help="use only the first few, for a quick run")
    args = parser.parse_args()
    encoder = load_pretrained(args.model, args.img_size).with_middle(False).to(args.device)
    networks = {
        "float": encoder,
        "int8": Int8Transformer(encoder, Int8Linear if args.device.type == "cpu" else Imitated),
    }
    mean, std = (255 * torch.tensor(values) for values in (encoder.mean, encoder.std))
    for name, most in PER_CLASS.items():
        catalog = list_labeled(args.data / f"{name}.parquet")
        labels = np.unique(catalog.labels, return_inverse=True)[1]
        rows = np.concatenate([np.flatnonzero(labels == label)[:most] for label in np.unique(labels)[: args.classes]])
        for kind, network in networks.items():
            batches = (torch.tensor(batch.pixels) for batch in decode_batches(catalog.take(rows), encoder.size, 64))
            features = torch.cat([network(((x - mean) / std).permute(0, 3, 1, 2).to(args.device)) for x in batches])
            scores = [accuracy(features.cpu().numpy(), labels[rows], seed) for seed in range(4)]
            print(f"{name} {kind}: {np.mean(scores):.2f}")


if __name__ == "__main__":
    main()
