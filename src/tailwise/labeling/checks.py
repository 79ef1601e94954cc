"""Cross-validating the labels: which look wrong, and how well the head recalls each class."""

from dataclasses import dataclass, replace

import numpy as np

from tailwise.data.page_rows import How
from tailwise.labeling.book import NO_CLASS, LabelBook, Labeling
from tailwise.labeling.embeddings import Embeddings
from tailwise.labeling.head import Examples
from tailwise.learners.base import Data
from tailwise.learners.frozen import FrozenLearner
from tailwise.learners.selection import fit_and_select
from tailwise.stats.accuracy import suspect_labels
from tailwise.stats.bursts import SAMPLE
from tailwise.stats.calibration import MAX_CELLS, fit_temperature
from tailwise.stats.held_out import HeldOut
from tailwise.stats.splits import Labels
from tailwise.stats.strata import fixed_sample

MOST_CELLS = 10 * MAX_CELLS  # logits of the labels that the head did not learn from; 80 MB


@dataclass(frozen=True)
class LabelCheck:
    labeling: Labeling  # that was checked
    suspects: dict[int, str]  # the class that each image looks like, worst first
    measured: dict[int, bool]  # for each label of a plain sample, whether the head got it right without its burst

    @classmethod
    def of(cls, book: LabelBook, embeddings: Embeddings) -> "LabelCheck":
        labeling = book.now
        usable = embeddings.distinct(preferred=~labeling.untouched)
        examples = Examples.of(labeling.labels, labeling.classes, usable & ~book.collection.held_out)
        if examples is None:
            return cls(labeling, {}, {})
        images, pool = examples.images, np.flatnonzero(usable & (labeling.labels == NO_CLASS))
        groups = book.collection.catalog.take(images).group_numbers()
        labels = replace(examples.labels, groups=groups, active=~book.iid(labeling)[images])
        items = embeddings.features[np.r_[images, pool[fixed_sample(len(pool), SAMPLE)]]]
        data = Data(items, labels, in_thirds=embeddings.in_thirds)
        fitted = fit_and_select([FrozenLearner(config=None)], data).best
        held_out = replace(fitted.held_out, rows=images[fitted.held_out.rows])
        measured = dict(zip(held_out.iid().rows.tolist(), held_out.iid().correct.tolist(), strict=True))

        # The labels beyond those that the head learns from are held out already.
        rest = np.setdiff1d(np.flatnonzero(usable & (labeling.labels != NO_CLASS)), images)
        rest = rest[fixed_sample(len(rest), MOST_CELLS // labels.num_classes)]
        present = labeling.numbers_of(examples.classes)
        for part, features in embeddings.chunks(rest[np.isin(labeling.labels[rest], present)]):
            classes = Labels.of(np.searchsorted(present, labeling.labels[part]), num_classes=labels.num_classes)
            held_out += HeldOut(fitted.head.logits(features.numpy()), classes, part, held_out.source)
        # No figure is stated from these, so every label may set the temperature.
        held_out = replace(held_out, labels=replace(held_out.labels, active=np.zeros(len(held_out), bool)))
        wrong = suspect_labels(held_out.cooled(fit_temperature(held_out)))
        names = [examples.classes[number] for number in wrong.logits.argmax(axis=1)]
        return cls(labeling, dict(zip(wrong.rows.tolist(), names, strict=True)), measured)

    def unsettled(self, now: Labeling) -> list[int]:
        """The suspects that nobody has looked at again."""
        images = np.array(list(self.suspects), int)
        return images[self.unchanged(images, now) & ~now.marked(How.CONFIRMED, How.CORRECTED)[images]].tolist()

    def unchanged(self, images: np.ndarray, now: Labeling) -> np.ndarray:
        then = now.numbers_of(self.labeling.classes)[self.labeling.labels[images]]
        return (then == now.labels[images]) & (then != NO_CLASS)
