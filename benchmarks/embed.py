"""Files to embeddings, and `predict`, against a plain timm and DataLoader script with the same model and size.

    python benchmarks/embed.py [--device cuda] [--random-weights]

Both sides start from files in the page cache, with the model loaded and an empty embedding cache.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from tailwise.cli.process import tune_command_process
from tailwise.data.listing import list_images
from tailwise.encoders.backbones import load_pretrained
from tailwise.encoders.pretrained import SMALL, Pretrained, without_timm
from tailwise.predictors.backbone import BackbonePredictor
from tailwise.sources.embed import Embedder


def write_images(folder: Path, count: int, width: int, height: int) -> None:
    """Smooth colour with grain: at 12 megapixels about 3 MB, like a camera's file."""
    random = np.random.default_rng(0)
    (folder / "images").mkdir(parents=True)
    smooth = Image.fromarray(random.integers(20, 230, (24, 32, 3), np.uint8)).resize((width, height), Image.BICUBIC)
    image = Image.fromarray(np.asarray(smooth) + random.integers(0, 12, (height, width, 1), np.uint8))
    image.save(folder / "one.jpeg", quality=92)
    data = (folder / "one.jpeg").read_bytes()
    for number in range(count):  # bytes after a JPEG's end make each file new to the cache
        (folder / "images" / f"{number:06}.jpg").write_bytes(data + f"{folder}{number}".encode())


def plain(encoder: Pretrained, head: nn.Linear, folder: Path, device: torch.device, workers: int) -> np.ndarray:
    resize = transforms.Resize((encoder.size, encoder.size), transforms.InterpolationMode.BICUBIC)
    prepare = transforms.Compose([resize, transforms.ToTensor(), transforms.Normalize(encoder.mean, encoder.std)])
    images = datasets.ImageFolder(folder, prepare)
    loader = DataLoader(images, batch_size=min(32, len(images) // (2 * workers) + 1), num_workers=workers)
    with torch.inference_mode():
        return np.concatenate([head(encoder(batch.to(device))).cpu().numpy() for batch, _ in loader])


def ours(predictor: BackbonePredictor, folder: Path) -> np.ndarray:
    return np.concatenate([part.logits for part in predictor.scores(list_images(folder / "images"))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="cpu", type=torch.device)
    parser.add_argument("--model", default=SMALL)
    parser.add_argument("--random-weights", action="store_true", help="the default architecture, with no download")
    parser.add_argument("--img-size", type=int, default=168)
    parser.add_argument("--images", type=int, help="small images; 6,000 on a GPU and 600 otherwise")
    parser.add_argument("--photos", type=int, help="12-megapixel JPEGs; 192 on a GPU and 96 otherwise")
    args = parser.parse_args()
    tune_command_process()
    cache = tempfile.TemporaryDirectory()
    os.environ["TAILWISE_CACHE"] = cache.name
    gpu, size, workers = args.device.type == "cuda", args.img_size, min(16, torch.get_num_threads())
    spec = {"architecture": SMALL, "arguments": {"img_size": size}, "size": size, "mean": [0.5] * 3, "std": [0.25] * 3}
    encoder = without_timm(Pretrained(spec)) if args.random_weights else load_pretrained(args.model, size)
    encoder = encoder.with_middle(False)  # timm gives only the last block
    timms = Pretrained({key: value for key, value in encoder.spec.items() if key != "transformer"}).to(args.device)
    timms.load_state_dict(encoder.state_dict())
    head = nn.Linear(encoder.width, 10)
    predictor = BackbonePredictor.of(Embedder(encoder, args.device), head, list("abcdefghij"))
    cases = {
        "warm-up": (256 if gpu else 4, 32, 32),
        "32 x 32": (args.images or (6000 if gpu else 600), 32, 32),
        "12 megapixels": (args.photos or (192 if gpu else 96), 4000, 3000),
    }
    print(f"{encoder.spec['architecture']}, {size} pixels, {args.device}, {workers} threads; images a second")
    for name, (count, width, height) in cases.items():
        with tempfile.TemporaryDirectory() as temporary:
            write_images(folder := Path(temporary), count, width, height)
            start = time.perf_counter()
            expected = plain(timms, head, folder, args.device, workers)
            middle = time.perf_counter()
            found = ours(predictor, folder)
            slow, fast = count / (middle - start), count / (time.perf_counter() - middle)
        if name != "warm-up":
            error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
            print(
                f"{name:14} plain {slow:7.1f}  tailwise {fast:7.1f}  {fast / slow:.2f}x  logits differ by {error:.1%}"
            )


if __name__ == "__main__":
    main()
