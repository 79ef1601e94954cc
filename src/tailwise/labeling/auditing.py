"""The page's audit: a random sample of the whole pool, labeled or not, and the figures that rest on it.

The sample trains nothing and is left among the images to label, so it stays random however the labeling goes on. Labels
count only as beliefs that it can correct, so a slip in a page that was accepted in bulk cannot narrow an interval.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tailwise.data.audits import draw_name, set_digest
from tailwise.data.decode import first_copies
from tailwise.data.page_rows import How
from tailwise.labeling.book import NO_CLASS, AuditRow, LabelBook, Labeling
from tailwise.labeling.embeddings import Embeddings
from tailwise.labeling.guesses import Guesses
from tailwise.stats.accuracy import effective_size
from tailwise.stats.audit import (
    OTHER_ODDS,
    Audit,
    audited_counts,
    audited_interval,
    draw_audit,
    fit_biases,
    labels_to_halve,
)
from tailwise.stats.top_classes import TopClasses

# How often a label is taken to be wrong. These only aim the draw: the intervals hold whatever the truth.
BULK_SLIPS, OTHER_SLIPS = 0.02, 0.002
LEAST_LABELS = 20  # before any figure is shown


@dataclass(frozen=True)
class Population:
    """The pool's distinct readable images."""

    images: np.ndarray
    keys: np.ndarray  # of the whole pool

    @classmethod
    def of(cls, embeddings: Embeddings, pool_size: int) -> "Population":
        keys = embeddings.keys[:pool_size]
        return cls(np.flatnonzero(embeddings.ready[:pool_size] & (first_copies(keys) == np.arange(pool_size))), keys)

    @cached_property
    def digest(self) -> str:
        return set_digest(self.keys)

    def gave(self, rows: list[AuditRow]) -> bool:
        """Whether the rows were drawn from these very images."""
        return all(f":{self.digest}:" in row.draw for row in rows)


@dataclass(frozen=True)
class AuditSample:
    """The audited images that have their label."""

    images: np.ndarray
    classes: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, labeling: Labeling, population: Population) -> "AuditSample":
        """Empty if the pool has changed. Each draw counts in proportion to its labels."""
        drawn = labeling.audit if population.gave(labeling.audit) else []
        sizes, rows = Counter(row.draw for row in drawn), [row for row in drawn if row.label]
        weights = np.array([sizes[row.draw] / len(rows) / float(row.chance) for row in rows])
        images = np.array([row.image for row in rows], int)
        merged = Audit.merged(images, labeling.numbers_of(row.label for row in rows), weights)
        return cls(merged.rows, merged.classes, merged.weights)

    def take(self, chosen: np.ndarray) -> "AuditSample":
        return AuditSample(self.images[chosen], self.classes[chosen], self.weights[chosen])

    def unseen_by(self, guesses: Guesses, labeling: Labeling, distinct: np.ndarray) -> tuple["AuditSample", np.ndarray]:
        """The part that the model learned nothing of, not even from a copy, and where it guessed right."""
        unseen = (labeling.labels == NO_CLASS) & (guesses.learned == NO_CLASS) & guesses.scored & distinct
        part = self.take(unseen[self.images])
        return part, guesses.choice(labeling, images=part.images) == part.classes

    def recalls(self, hits: np.ndarray) -> dict[int, tuple[float, float]]:
        """By class: the recall, and the number of plain test images that it is worth."""
        members = {number: self.classes == number for number in np.unique(self.classes).tolist()}
        return {
            number: (float(np.average(hits[rows], weights=self.weights[rows])), effective_size(self.weights[rows]))
            for number, rows in members.items()
        }


def draw_sample(book: LabelBook, population: Population, guesses: Guesses, size: int) -> None:
    labeling = book.now
    afresh = not population.gave(labeling.audit)
    seed = 0 if afresh else len({row.draw for row in labeling.audit})
    places, chances = draw_audit(_beliefs(labeling, guesses, population.images), size, seed)
    images = population.images[places]
    name = draw_name(population.keys[images], len(population.images), population.keys)
    book.add_draw(images.tolist(), chances.tolist(), name, afresh=afresh)


def audit_figures(
    labeling: Labeling, population: Population, guesses: Guesses, distinct: np.ndarray
) -> dict[str, Any] | None:
    sample, size = AuditSample.of(labeling, population), len(population.images)
    if len(sample.images) < min(LEAST_LABELS, size):
        return None
    beliefs = _beliefs(labeling, guesses, population.images)
    audit = Audit(sample.images, sample.classes, sample.weights).within(population.images)
    found = audited_counts(beliefs, fit_biases(beliefs, audit), audit, float(audit.weights.mean())).prevalence
    unseen, hits = sample.unseen_by(guesses, labeling, distinct)
    bulk = sample.take(labeling.marked(How.BULK)[sample.images])
    seen = np.bincount(sample.classes, minlength=len(labeling.classes))
    return {
        "images": size,
        "labels": len(sample.images),
        "accuracy": _share(hits, unseen.weights),
        "balanced": _balanced(hits, unseen, len(labeling.classes)),
        "classes_tested": len(np.unique(unseen.classes)),
        "bulk": _share(labeling.labels[bulk.images] == bulk.classes, bulk.weights),
        "labels_to_halve": labels_to_halve(len(sample.images), size),
        "counts": [
            {"name": name, "audited": int(seen[number])}
            | {key: float(getattr(found, key)[number]) for key in ("share", "low", "high")}
            for number, name in enumerate(labeling.classes)
        ],
    }


def _share(hits: np.ndarray, weights: np.ndarray) -> dict[str, float] | None:
    if not len(hits):
        return None
    low, high = audited_interval(hits, weights)
    return {"value": float(np.average(hits, weights=weights)), "low": low, "high": high, "tested": len(hits)}


def _balanced(hits: np.ndarray, sample: AuditSample, classes: int) -> dict[str, float] | None:
    """Over the classes that the sample met. The others are rare, so the interval allows them any recall."""
    found = _share(hits, sample.weights / np.bincount(sample.classes, sample.weights)[sample.classes])
    met = len(np.unique(sample.classes)) / classes
    return found and found | {"low": met * found["low"], "high": met * found["high"] + 1 - met}


def _beliefs(labeling: Labeling, guesses: Guesses, images: np.ndarray) -> TopClasses:
    """Of each image: its label if it has one, the model's likeliest classes, and last, none of the page's classes."""
    other, top, labels = len(labeling.classes), guesses.top.take(images), labeling.labels[images]
    top = top._replace(likelihoods=top.likelihoods + 1e-9)
    posterior = top.posterior(top.totals(top.likelihoods) + 1) * (1 - OTHER_ODDS)
    slips = np.where(labeling.marked(How.BULK)[images], BULK_SLIPS, OTHER_SLIPS)
    doubt = np.where(labels == NO_CLASS, 1, slips).astype(np.float32)[:, None]
    guessed = labeling.numbers_of(guesses.classes).astype(np.int32)[top.classes]
    classes = np.c_[np.where(labels == NO_CLASS, guessed[:, 0], labels), guessed, np.full_like(labels, other)]
    classes[classes == NO_CLASS] = other
    return TopClasses(classes, np.c_[1 - doubt, doubt * posterior, doubt * np.float32(OTHER_ODDS)], other + 1)
