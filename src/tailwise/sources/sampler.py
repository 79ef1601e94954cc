"""Which rows a step sees. Draws are functions of a seed and a position, so a checkpoint holds no loader state."""

import numpy as np


class Passes:
    """An endless run of shuffled passes over `size` items."""

    def __init__(self, size: int, seed: tuple[int, ...]) -> None:
        self.size, self.seed = size, seed
        # Tiny sets are shuffled many passes at a time, as a generator costs more than a shuffle.
        self.passes_per_block = -(-4096 // size)
        self._block = (-1, np.empty(0, np.int64))

    def take(self, start: int, count: int) -> np.ndarray:
        length, pieces = self.size * self.passes_per_block, []
        while count > 0:
            number, offset = divmod(start, length)
            if self._block[0] != number:
                passes = np.tile(np.arange(self.size), (self.passes_per_block, 1))
                self._block = (number, np.random.default_rng((*self.seed, number)).permuted(passes, axis=1).ravel())
            pieces.append(self._block[1][offset : offset + count])
            start, count = start + len(pieces[-1]), count - len(pieces[-1])
        return np.concatenate(pieces)


def class_balanced(labels: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Positions in `labels`, drawn with replacement so that every class is as likely as any other."""
    weights = 1 / np.bincount(labels)[labels]
    return random.choice(len(labels), count, p=weights / weights.sum())
