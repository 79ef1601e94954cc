"""The baselines of commands.py: what one would write without tailwise, or the least that the work can take.

python benchmarks/peers.py FUNCTION [ARGUMENT ...]
"""

import hashlib
import io
import os
import sys
import time
from pathlib import Path

MODEL = "vit_small_patch14_dinov2.lvd142m"


def nothing():
    pass


def import_torch():
    import torch  # noqa: F401


def contents(*folders):
    for folder in folders:
        for parent, _, names in os.walk(folder):
            for name in names:
                with open(os.path.join(parent, name), "rb", buffering=0) as file:  # noqa: PTH118, PTH123
                    yield file.read()


def read_files(folder):
    """Finding cached embeddings by content cannot take less."""
    import_torch()
    for data in contents(folder):
        hashlib.sha256(data).digest()


def decode_files(*folders):
    from PIL import Image

    for data in contents(*folders):
        hashlib.sha256(data).digest()
        Image.open(io.BytesIO(data)).load()


def timm_model():
    import timm

    weights = {"file": "backbone/model.safetensors"}
    return timm.create_model(MODEL, pretrained=True, pretrained_cfg_overlay=weights, img_size=168).eval()


def timm_script(folder):
    """Only the features, from a DataLoader in float32."""
    import torch
    from torchvision import datasets, transforms

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = timm_model().to(device)
    steps = [transforms.Resize((168, 168)), transforms.ToTensor(), transforms.Normalize(0.45, 0.225)]
    loader = torch.utils.data.DataLoader(datasets.ImageFolder(folder, transforms.Compose(steps)), 32, num_workers=2)
    with torch.inference_mode():
        torch.cat([model(batch.to(device)).cpu() for batch, _ in loader])


def timm_export():
    import torch

    batch = ({0: torch.export.Dim("batch")},)
    torch.onnx.export(timm_model(), (torch.zeros(2, 3, 168, 168),), "peer.onnx", dynamic_shapes=batch, dynamo=True)


def self_training(size):
    """One fit from an array, where tailwise makes twelve to cross-validate with and without the pool."""
    import numpy as np
    from sklearn.linear_model import LogisticRegression
    from sklearn.semi_supervised import SelfTrainingClassifier

    features, labels = np.load(f"known{size}.npz").values()
    model = SelfTrainingClassifier(LogisticRegression(C=0.1, class_weight="balanced"), max_iter=3)
    model.fit(features, labels).predict(features)


def at_peak(operations):
    """Importing torch, then this many operations at the processor's matrix peak."""
    start = time.perf_counter()
    import torch

    imported = time.perf_counter() - start
    from step import matrix_peak

    Path("seconds").write_text(str(imported + operations / matrix_peak(torch.device("cpu"))))


def scratch_at_peak(steps):
    """quick-6-32: 104 MFLOP to train on an image and 39 to score it; the folds, the steps and the rounds."""
    at_peak(int(steps) * ((64 + 256) * 104e6 + 56 * 39e6))


def tuning_at_peak(steps):
    """ViT-S: 6.7 GFLOP an image. 60 are embedded twice, and a step passes 16 forward and a third of the way back."""
    at_peak(6.7e9 * (2 * 60 + int(steps) * 16 * (1 + 2 / 3)))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
