"""The generated inputs of commands.py, written into the current folder.

The backbone is DINOv2 ViT-S with random weights, which takes the same time. Embedding the large pools would take half
an hour, so the cache gets made-up embeddings of 100 overlapping classes for them.
"""

import sys
from pathlib import Path

import numpy as np
import timm
from PIL import Image
from safetensors.torch import save_file

import tailwise
from tailwise.core.devices import pick_device
from tailwise.core.files import write_json
from tailwise.data.decode import content_keys
from tailwise.data.listing import list_labeled
from tailwise.data.splits import long_tail
from tailwise.encoders.backbones import load_pretrained
from tailwise.encoders.pretrained import SMALL
from tailwise.sources.embed import Embedder

CLASSES, SIZE, WIDTH = 100, 168, 3 * 384
random = np.random.default_rng(2027)
PATTERNS = random.integers(40, 200, (CLASSES, 3, 4, 3))
CENTRES = 0.2 * random.standard_normal((CLASSES, WIDTH), np.float32)


def write_image(path, label, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    coarse = Image.fromarray((PATTERNS[label] + random.integers(-40, 40, (3, 4, 3))).astype(np.uint8))
    grain = random.integers(0, 12, (*size[::-1], 1), np.uint8)
    Image.fromarray(np.asarray(coarse.resize(size, Image.Resampling.BILINEAR)) + grain).save(path, quality=90)


def write_embedded(folder, labels, caches):
    for number, label in enumerate(labels):
        write_image(Path(f"{folder}/{label}/{number}.jpg"), label, (32, 32))
    catalog = list_labeled(folder)
    labels = np.array(catalog.labels, int)
    features = CENTRES[labels] + random.standard_normal((len(labels), WIDTH), np.float32)
    for cache in caches:
        cache.put(content_keys(catalog), features[:, : cache.width])
    return features, labels


def main(new_sizes, known_sizes):
    Path("backbone").mkdir()
    save_file(timm.create_model(SMALL, init_values=0.1).state_dict(), "backbone/model.safetensors")
    write_json(Path("backbone/config.json"), {"architecture": SMALL})
    write_image(Path("one.jpg"), 0, (640, 480))
    for size in new_sizes:
        for number in range(size):
            label = number % 7 // 2
            part = f"labeled/{label}" if number < size // 3 else "pool"
            write_image(Path(f"new{size}/{part}/{number}.jpg"), label, (640, 480))
    encoder = load_pretrained("backbone", SIZE)
    # `bench` reads no middle block.
    caches = [Embedder(each, pick_device()).cache for each in (encoder, encoder.with_middle(False))]
    labeled, labels = write_embedded("labeled", np.repeat(np.arange(CLASSES), long_tail(50, CLASSES, 10)), caches)
    for size in known_sizes:
        pool, _ = write_embedded(f"known{size}", np.arange(size) % CLASSES, caches)
        np.savez(f"known{size}.npz", X=np.concatenate([labeled, pool]), y=np.append(labels, np.full(size, -1)))
    model = tailwise.fit("labeled", f"known{known_sizes[0]}", out="run", mode="probe", model="backbone", img_size=SIZE)
    for size in known_sizes:
        drawn = model.audit(f"known{size}")
        drawn.assign(label=[Path(path).parent.name for path in drawn["path"]]).to_csv(f"audit{size}.csv", index=False)


if __name__ == "__main__":
    sizes = [int(size) for size in sys.argv[1:]]
    main(sizes[:2], sizes[2:])
