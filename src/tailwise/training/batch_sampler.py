"""The rows, random numbers and rates of each step, made on the host for many steps at once."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tailwise.core import ranks
from tailwise.core.records import Feed, Stage, Task
from tailwise.methods.part import Part
from tailwise.sources.base import Source
from tailwise.sources.sampler import Passes, class_balanced
from tailwise.training.recipe import Recipe

CHUNK = 50  # steps
METHOD_NOISE = 4  # random numbers per image that are left to the method


class Draw(NamedTuple):
    """One step's inputs. The first four have an entry for each image of the stage's feeds, in their order."""

    items: Tensor
    rows: Tensor
    labels: Tensor  # -1 for an image that was not drawn as a labeled one
    noise: Tensor
    clock: Tensor  # step number, progress, rate factor, the average's weight


@dataclass(frozen=True)
class BatchLayout:
    """Where each feed lies in a draw. Weak views come first, so that each kind of view is made in one call."""

    feeds: tuple[Feed, ...]
    sizes: tuple[int, ...]
    strong_views: int

    @staticmethod
    def of(stage: Stage, parts: list[Part], recipe: Recipe) -> "BatchLayout":
        feeds = [Feed("labeled", "labeled", recipe.labeled_view)]
        strong_views = recipe.strong_views if any(part.uses_pool for part in parts) else 0
        if any(part.uses_pool and not part.stores_targets for part in parts):
            feeds.append(Feed("weak", "pool", "weak", "live" if recipe.weak_gradients else "detached"))
        feeds += [Feed(f"strong{view}", "pool", "strong") for view in range(strong_views)]
        feeds += dict.fromkeys(feed for part in parts for feed in part.feeds)
        if stage.frozen:
            feeds = [feed._replace(encoder="averaged") for feed in feeds]
        feeds.sort(key=lambda feed: ("weak", "strong", "blank").index(feed.view))
        sizes = [1 if feed.view == "blank" else batch_size(feed.rows, recipe) // ranks.count() for feed in feeds]
        return BatchLayout(tuple(feeds), tuple(sizes), strong_views)

    def size(self, view: str) -> int:
        return sum(size for feed, size in zip(self.feeds, self.sizes, strict=True) if feed.view == view)

    @property
    def work(self) -> int:
        """What a step costs, in forward passes of one image. A backward pass costs two."""
        return sum(size * (3 if f.encoder == "live" else 1) for f, size in zip(self.feeds, self.sizes, strict=True))

    def split(self, values: Tensor) -> dict[str, Tensor]:
        return {feed.name: piece for feed, piece in zip(self.feeds, values.split(list(self.sizes)), strict=True)}


def batch_size(rows: str, recipe: Recipe) -> int:
    return recipe.pool_batch if rows == "pool" else recipe.labeled_batch


class BatchSampler:
    """Each process draws the whole step and keeps its own share, so the batches do not depend on how many there are."""

    def __init__(
        self,
        source: Source,
        layout: BatchLayout,
        stage: Stage,
        task: Task,
        recipe: Recipe,
        labeled: tuple[Tensor, Tensor],
        pool: Tensor,
        seed: tuple[int, ...],
    ) -> None:
        self.source, self.layout, self.stage, self.task, self.recipe = source, layout, stage, task, recipe
        self.rows, self.labels = (values.numpy() for values in labeled)
        self.seed = seed
        self.labeled_order = Passes(len(self.rows), (*seed, 1))
        self.pool = pool.numpy()
        self.pool_order = Passes(len(pool), (*seed, 2)) if len(pool) else None
        self._chunk_number = -1

    def __getitem__(self, number: int) -> Draw:
        chunk_number, offset = divmod(number, CHUNK)
        if chunk_number != self._chunk_number:
            self._chunk_number, self._on_host = chunk_number, self._make(chunk_number * CHUNK)
            self._on_device = [self._upload(values) for values in self._on_host]
        rows, labels, noise, clock = (values[offset] for values in self._on_device)
        return Draw(self.source.fetch(self._on_host[0][offset], rows), rows, labels, noise, clock)

    def _upload(self, values: np.ndarray) -> Tensor:
        if self.source.device.type == "cuda":
            return torch.from_numpy(values).pin_memory().to(self.source.device, non_blocking=True)
        return torch.from_numpy(values).to(self.source.device)

    def _make(self, first: int) -> list[np.ndarray]:
        random = np.random.default_rng((*self.seed, 3, first))
        kinds = dict.fromkeys(feed.rows for feed in self.layout.feeds)
        streams = {kind: self._stream(kind, first, random) for kind in kinds}
        columns: list[list[np.ndarray]] = []
        for feed, size in zip(self.layout.feeds, self.layout.sizes, strict=True):
            rows, labels = streams[feed.rows]
            noise = random.random((*rows.shape, self.source.noise_width + METHOD_NOISE), np.float32)
            mine = slice(ranks.rank() * size, (ranks.rank() + 1) * size)
            columns.append([rows[:, mine], labels[:, mine], noise[:, mine]])
        clock = np.array([self._clock(number) for number in range(first, first + CHUNK)], np.float32)
        return [*(np.concatenate(pieces, axis=1) for pieces in zip(*columns, strict=True)), clock]

    def _stream(self, kind: str, first: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        size = batch_size(kind, self.recipe)
        start, count = first * size, CHUNK * size
        labels = np.full(count, -1)
        if kind == "any":
            rows = random.integers(self.task.num_rows, size=count)
        elif kind == "pool":
            assert self.pool_order is not None
            rows = self.pool[self.pool_order.take(start, count)]
        else:
            plain = kind == "labeled"
            picks = self.labeled_order.take(start, count) if plain else class_balanced(self.labels, count, random)
            rows, labels = self.rows[picks], self.labels[picks]
        return rows.reshape(CHUNK, size), labels.reshape(CHUNK, size)

    def _clock(self, number: int) -> tuple[float, ...]:
        progress, (begin, end) = number / self.stage.steps, self.stage.span
        rate = self.recipe.rate_factor(begin + progress * (end - begin))
        return number, progress, rate, self.recipe.average_weight(number, self.stage.steps)
