"""All that one refit works out. Pages are cut from it while the next refit runs."""

from dataclasses import dataclass

import numpy as np

from tailwise.labeling.book import NO_CLASS, Labeling
from tailwise.labeling.collection import Collection
from tailwise.labeling.embeddings import Embeddings
from tailwise.labeling.guesses import Guesses
from tailwise.labeling.head import Examples, guesses_of_head, with_borrowed
from tailwise.labeling.likeness import Likeness
from tailwise.labeling.shortlist import Shortlist


@dataclass(frozen=True)
class Outlook:
    distinct: np.ndarray  # images that are embedded, without their exact copies
    offered: np.ndarray  # those of them that are in the pool, and that no run has a label for
    likeness: Likeness
    guesses: Guesses | None  # none until two classes have a label
    useful: Shortlist | None
    strange: Shortlist


def refit(
    labeling: Labeling, embeddings: Embeddings, collection: Collection, run: Guesses | None, earlier: Outlook | None
) -> Outlook:
    distinct = embeddings.distinct(preferred=~labeling.untouched)
    likeness = Likeness.of(embeddings, earlier.likeness if earlier else None)
    offered = distinct & (np.arange(len(distinct)) < collection.pool_size) & (run is None or run.learned == NO_CLASS)
    labels = with_borrowed(labeling, run) if run else labeling.labels
    examples = Examples.of(labels, labeling.classes, distinct & ~collection.held_out)
    guesses = guesses_of_head(examples, embeddings, np.flatnonzero(likeness.placed)) if examples else None
    free = np.flatnonzero(offered & labeling.untouched)
    useful = Shortlist.useful(free, labeling, likeness, guesses) if guesses else None
    strange = Shortlist.strange(free, labeling, likeness, guesses)
    return Outlook(distinct, offered, likeness, guesses, useful, strange)
