"""Finding two classes that are each other's mirror image, as left and right arrows are, by their edges."""

import numpy as np

from tailwise.stats.outliers import directions

SIDE = 32  # pixels
# Cells a side, and times that a direction's angle is multiplied. One cell finds a shape wherever it lies. A grid finds
# finer ones, and with doubled angles it does not mind whether they are light or dark.
LAYOUTS = ((1, 1), (8, 2))
BINS = 12
NEIGHBOURS = 2  # of a class, whose likeness to an image is averaged
SWAPPED = 0.45  # of both classes' labels; chance reached 0.38 in seven sets with no such pair


def mirror_pair(pixels: np.ndarray, classes: np.ndarray) -> tuple[int, int] | None:
    """The two classes whose uint8 images, of SIDE pixels, pass for the other's once mirrored, if there are any."""
    present, counts = np.unique(classes, return_counts=True)
    tested = present[counts > NEIGHBOURS]
    if len(tested) < 2:
        return None
    rows = np.isin(classes, tested)
    grey, members = pixels[rows].mean(axis=3, dtype=np.float32), np.searchsorted(tested, classes[rows])
    swaps = np.max([_swaps(grey, members, *layout) for layout in LAYOUTS], axis=0)
    first, second = np.unravel_index(swaps.argmax(), swaps.shape)
    return (int(tested[first]), int(tested[second])) if swaps.max() >= SWAPPED else None


def _swaps(grey: np.ndarray, classes: np.ndarray, cells: int, multiple: int) -> np.ndarray:
    """For each pair of classes, the lesser share of their images that mirroring moves to the other."""
    plain, mirrored = (_edge_histograms(images, cells, multiple) for images in (grey, grey[:, :, ::-1]))
    centre, counts = (plain.mean(axis=0) + mirrored.mean(axis=0)) / 2, np.bincount(classes)
    moves = np.zeros((len(counts), len(counts)))
    for histograms, sign in ((mirrored, 1), (plain, -1)):
        likeness = directions(histograms - centre) @ directions(plain - centre).T
        np.fill_diagonal(likeness, -np.inf)
        scores = [np.sort(likeness[:, classes == index])[:, -NEIGHBOURS:].mean(axis=1) for index in range(len(counts))]
        np.add.at(moves, (classes, np.argmax(scores, axis=0)), sign)
    np.fill_diagonal(moves, 0)
    shares = moves / (counts[:, None] + 1)
    return np.minimum(shares, shares.T)


def _edge_histograms(grey: np.ndarray, cells: int, multiple: int) -> np.ndarray:
    """Histograms of oriented gradients (Dalal and Triggs, 2005), with soft bins."""
    down, across = np.gradient(grey, axis=(1, 2))
    strengths, angles = np.hypot(across, down), multiple * np.arctan2(down, across)
    grid = (len(grey), cells, SIDE // cells, cells, SIDE // cells)
    votes = (strengths * np.cos(angles - 2 * np.pi * index / BINS).clip(0) ** 8 for index in range(BINS))
    return directions(
        np.sqrt(np.hstack([vote.reshape(grid).sum(axis=(2, 4)).reshape(len(grey), -1) for vote in votes]))
    )
