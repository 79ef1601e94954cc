"""Write scikit-learn's handwritten digits as the folders that the tutorials use.

python examples/digit_folders.py           labeled/ with many zeros and few nines, pool/ with the opposite, and test/
python examples/digit_folders.py FOLDER    all of them, with a subfolder for each digit
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

digits = load_digits()
for digit in range(10):
    rows = np.random.default_rng(digit).permutation(np.flatnonzero(digits.target == digit))
    labeled, pool = round(30 * 0.77**digit), round(4 * 1.25**digit)
    folders = [f"test/{digit}"] * 10 + [f"labeled/{digit}"] * labeled + ["pool/north", "pool/south"] * pool
    if len(sys.argv) > 1:
        folders = [f"{sys.argv[1]}/{digit}"] * len(rows)
    for folder, row in zip(folders, rows, strict=False):
        Path(folder).mkdir(parents=True, exist_ok=True)
        Image.fromarray((255 - 15 * digits.images[row]).astype(np.uint8)).save(f"{folder}/{row}-{digit}.png")
