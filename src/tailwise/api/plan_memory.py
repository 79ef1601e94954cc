"""Keeping a refit to the plan of the fit before it."""

import hashlib
from typing import NamedTuple

import numpy as np

from tailwise.api.job import Job
from tailwise.core import ranks
from tailwise.data.decode import content_keys
from tailwise.encoders.backbones import BASE, SMALL
from tailwise.sources.cache import EmbeddingCache

Rung = tuple[str, int]  # a backbone and an image size


class Choice(NamedTuple):
    rung: Rung
    allowance: int  # of pool images
    last_place: float  # of the last one's hash, from 0 to 1

    def count(self, places: np.ndarray) -> int:
        """Pool images that have been labeled since are not replaced, which would take time. Another pool is."""
        left = int(np.searchsorted(places, self.last_place))
        return left if 0.8 * self.allowance < left < self.allowance else self.allowance


class PlanMemory:
    """The choice that an earlier fit made for many of these labeled images. Repeating it finds them in the cache.

    It is kept there too, as a tiny embedding of each image.
    """

    def __init__(self, job: Job, config: object) -> None:
        options = job.options
        asked = (options.mode, options.model, options.img_size, options.time_limit, config, job.device.type)
        namespace = hashlib.sha256(repr((asked, len(job.dataset.pool) > 0, Choice._fields)).encode()).digest()[:12]
        self.keys, self.notes = content_keys(job.dataset.labeled), EmbeddingCache(namespace, 4)

    def recall(self) -> Choice | None:
        notes, found = self.notes.get(self.keys)
        if ranks.highest(int(found.mean() < 0.25))[0]:
            return None
        base, size, allowance, last_place = notes[found][0].tolist()
        return Choice((BASE if base else SMALL, int(size)), int(allowance), last_place)

    def note(self, choice: Choice) -> None:
        note = [choice.rung[0] == BASE, choice.rung[1], choice.allowance, choice.last_place]
        self.notes.put(self.keys, np.tile(note, (len(self.keys), 1)))
