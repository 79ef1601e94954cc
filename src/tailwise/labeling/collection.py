"""Every image that the page may show, each under one number."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tailwise.data.catalog import Catalog


@dataclass(frozen=True)
class Collection:
    catalog: Catalog  # the pool, then the other images that a folder or table labels
    pool_size: int
    given: dict[int, str]  # the labels from LABELED
    iid: np.ndarray  # whether an image was given as a plain sample, and so may measure the head
    held_out: np.ndarray  # whether it was given as a test image, and so trains nothing

    @classmethod
    def of(cls, pool: Catalog, labeled: Catalog, listed: Catalog) -> tuple["Collection", list[int]]:
        """Also the number of each row of `listed`, which has the images of the page's own tables."""
        labeled = labeled.take(np.flatnonzero([bool(label) for label in labeled.labels]))
        others = Catalog.concat([labeled, listed])
        places = list(_places(others))
        wanted = set(places)
        numbers: dict[str, int] = {}
        for number, place in enumerate(_places(pool) if wanted else ()):
            if place in wanted:
                numbers.setdefault(place, number)
        outside: list[int] = []
        for row, place in enumerate(places):
            if place not in numbers:
                numbers[place] = len(pool) + len(outside)
                outside.append(row)
        catalog = Catalog.concat([pool, others.take(outside)])
        found = [numbers[place] for place in places]
        given, (iid, held_out) = {}, np.zeros((2, len(catalog)), bool)
        for row, number in enumerate(found[: len(labeled)]):
            given[number], iid[number] = labeled.labels[row], not labeled.active[row]
            held_out[number] = labeled.held_out[row]
            catalog.groups[number] = catalog.groups[number] or labeled.groups[row]
        return cls(catalog, len(pool), given, iid, held_out), found[len(labeled) :]

    def __len__(self) -> int:
        return len(self.catalog)


def _places(catalog: Catalog) -> Iterator[str]:
    return (os.path.normpath(catalog.address(row) or "") for row in range(len(catalog)))
