"""Which changes of an image keep its class, judged by simple features of the labeled images, each held out in turn."""

from collections.abc import Callable

import numpy as np

from tailwise.stats.outliers import directions
from tailwise.stats.splits import Labels

SIDE = 32  # pixels
# Cells a side, and times that a direction's angle is multiplied. One cell finds a shape wherever it lies. A grid finds
# finer ones, and with doubled angles it does not mind whether they are light or dark.
LAYOUTS = ((1, 1), (8, 2))
BINS = 12
NEIGHBOURS = 2  # of a class, whose likeness to an image is averaged
SWAPPED = 0.45  # of both classes' labels; chance reached 0.38 in seven sets with no such pair
# Of `orientation`. Turned, cells reach 0.02 and everyday photos 0.23. Mirrored, photos and fish reach 0.06, and traffic
# signs, which lose 12 points to flips, 0.09.
UPRIGHT, HANDED = 0.045, 0.065
LEAST_IMAGES = 30  # fewer cannot measure it
COLOUR_LEAD, COLOUR_LOSS = 0.25, 0.15  # of mean recall

Change = Callable[[np.ndarray], np.ndarray]


def mirrored(images: np.ndarray) -> np.ndarray:
    return images[:, :, ::-1]


def turned(images: np.ndarray) -> np.ndarray:
    return np.rot90(images, axes=(1, 2))


def upside_down(images: np.ndarray) -> np.ndarray:
    return images[:, ::-1, ::-1]


def swapped_pair(pixels: np.ndarray, classes: np.ndarray, change: Change) -> tuple[int, int] | None:
    """The two classes whose uint8 images, of SIDE pixels, pass for the other's once changed, if there are any."""
    present, counts = np.unique(classes, return_counts=True)
    tested = present[counts > NEIGHBOURS]
    if len(tested) < 2:
        return None
    rows = np.isin(classes, tested)
    grey, members = _grey(pixels[rows]), np.searchsorted(tested, classes[rows])
    swaps = np.max([_swaps(grey, change(grey), members, *layout) for layout in LAYOUTS], axis=0)
    first, second = np.unravel_index(swaps.argmax(), swaps.shape)
    return (int(tested[first]), int(tested[second])) if swaps.max() >= SWAPPED else None


def orientation(pixels: np.ndarray, labels: Labels, change: Change, layout: tuple[int, int]) -> float:
    """How alike the change's effect is on two images of one class: 0 if each lies either way by chance, and up to 1."""
    grey, pairs = _grey(pixels), _classmates(labels)
    if pairs.any(axis=1).sum() < LEAST_IMAGES:
        return np.nan
    effects = _edge_histograms(grey, *layout) - _edge_histograms(change(grey), *layout)
    return float((effects @ effects.T)[pairs].mean() / (np.square(effects).sum(axis=1).mean() + 1e-9))


def is_handed(pixels: np.ndarray, labels: Labels) -> bool:
    """Whether a class's mirror images are unlike it, as those of writing are."""
    return orientation(pixels, labels, mirrored, LAYOUTS[1]) > HANDED


def has_no_up(pixels: np.ndarray, labels: Labels) -> bool:
    changes = (turned, upside_down)
    if not all(orientation(pixels, labels, change, layout) < UPRIGHT for change in changes for layout in LAYOUTS):
        return False
    return not any(swapped_pair(pixels, labels.classes, change) for change in changes)


def rests_on_light(pixels: np.ndarray, relit: np.ndarray, labels: Labels) -> bool:
    """Whether colours tell the classes apart far better than edges do, and the `relit` images' colours do not."""
    colours = _colours(pixels)
    by_colours = _recall(colours, colours, labels)
    if by_colours - _recall(colours, _colours(relit), labels) <= COLOUR_LOSS:
        return False
    edges = (_edge_histograms(_grey(pixels), *layout) for layout in LAYOUTS)
    return by_colours - max(_recall(each, each, labels) for each in edges) > COLOUR_LEAD


def _grey(pixels: np.ndarray) -> np.ndarray:
    return pixels.mean(axis=3, dtype=np.float32)


def _colours(pixels: np.ndarray) -> np.ndarray:
    """The dark, middle and bright values of each channel."""
    return np.hstack(list(np.quantile(pixels, [0.1, 0.5, 0.9], axis=(1, 2))))


def _apart(labels: Labels) -> np.ndarray:
    """Pairs of images that share no burst."""
    return ((labels.groups[:, None] != labels.groups) | (labels.groups < 0)) & ~np.eye(len(labels), dtype=bool)


def _classmates(labels: Labels) -> np.ndarray:
    return _apart(labels) & (labels.classes[:, None] == labels.classes)


def _recall(known: np.ndarray, asked: np.ndarray, labels: Labels) -> float:
    """Of the nearest neighbour outside an image's burst."""
    distances = np.where(_apart(labels), np.square(known).sum(axis=1) - 2 * asked @ known.T, np.inf)
    return float(np.average(labels.classes[distances.argmin(axis=1)] == labels.classes, weights=labels.weights()))


def _swaps(grey: np.ndarray, other: np.ndarray, classes: np.ndarray, cells: int, multiple: int) -> np.ndarray:
    """For each pair of classes, the lesser share of their images that the change moves to the other."""
    plain, changed = (_edge_histograms(images, cells, multiple) for images in (grey, other))
    centre, counts = (plain.mean(axis=0) + changed.mean(axis=0)) / 2, np.bincount(classes)
    moves = np.zeros((len(counts), len(counts)))
    for histograms, sign in ((changed, 1), (plain, -1)):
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
