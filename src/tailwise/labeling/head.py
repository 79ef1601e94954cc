"""The page's own classifier: a linear head on the frozen embeddings, quick enough to refit after every page."""

from dataclasses import dataclass

import numpy as np
import torch

from tailwise.labeling.book import NO_CLASS, Labeling
from tailwise.labeling.embeddings import Embeddings
from tailwise.labeling.guesses import Guesses
from tailwise.learners.base import Data
from tailwise.learners.frozen import FrozenLearner
from tailwise.learners.selection import fit_and_select
from tailwise.stats.outliers import OutlierDetector
from tailwise.stats.splits import Labels
from tailwise.stats.strata import rank_in_class, stratified_sample

MOST_LABELS = 5000  # that the head learns from, thinning the largest classes, so that a refit stays within a second
BORROWED = 20  # examples that a run lends to each class


@dataclass(frozen=True)
class Examples:
    """What a head learns from. Its classes are those of the page that have an example."""

    images: np.ndarray
    labels: Labels
    classes: list[str]

    @classmethod
    def of(cls, labels: np.ndarray, names: list[str], usable: np.ndarray) -> "Examples | None":
        """None with fewer than two classes."""
        images = np.flatnonzero(usable & (labels != NO_CLASS))
        images = images[stratified_sample(labels[images], MOST_LABELS)]
        present, numbers = np.unique(labels[images], return_inverse=True)
        return cls(images, Labels.of(numbers), [names[number] for number in present]) if len(present) > 1 else None


def with_borrowed(labeling: Labeling, run: Guesses) -> np.ndarray:
    """The labels, and where a class has few, the images that a run was taught or is surest of.

    The head then knows the run's classes, whichever backbone the run has.
    """
    labels, guesses = labeling.labels.copy(), run.choice(labeling)
    taught = run.learned != NO_CLASS
    guesses[taught] = labeling.numbers_of(run.classes)[run.learned[taught]]
    wanted = np.append(BORROWED - labeling.counts, 0)  # the last is for NO_CLASS
    familiar = run.scored & (taught | (run.outlier_scores <= 1))
    images = np.flatnonzero(labeling.untouched & familiar & (wanted[guesses] > 0))
    ranks = rank_in_class(guesses[images], -(run.confidence[images] + taught[images]))
    images = images[ranks < wanted[guesses[images]]]
    labels[images] = guesses[images]
    return labels


def guesses_of_head(examples: Examples, embeddings: Embeddings, images: np.ndarray) -> Guesses:
    features = embeddings.features[examples.images]
    data = Data(features, examples.labels, in_thirds=embeddings.in_thirds)
    head = fit_and_select([FrozenLearner(config=None)], data, cross_validate=False).best.head
    detector = OutlierDetector.fit(features, examples.labels)
    guesses, layer = Guesses.blank(examples.classes, len(embeddings.ready)), head.layer()
    with torch.no_grad():
        for part, chunk in embeddings.chunks(images):
            guesses.add(part, layer(chunk), detector.scores(chunk.numpy()))
    return guesses
