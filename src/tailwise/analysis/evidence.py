"""What a fit knows about its own errors. Saved in the run folder, so that answers never need the labeled images."""

import json
import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from tailwise.core.errors import UserError
from tailwise.core.files import atomic_path
from tailwise.data.catalog import Catalog
from tailwise.data.dataset import Dataset
from tailwise.data.decode import content_keys

FILE_NAME = "evidence.npz"
VERSION = 1
POOL_SAMPLE = 50_000
_PLAIN = ("classes", "memorised", "verdict", "temperature", "model_checksum")
_ARRAYS = ("unseen_features", "unseen_logits", "declined")


@dataclass(frozen=True)
class Outputs:
    """What the saved classifier gives for some images: `network.features`, and the logits for equal classes."""

    features: np.ndarray
    logits: np.ndarray
    rows: np.ndarray | None = None  # for the pool: which of its rows, a random sample


@dataclass(frozen=True)
class Examples:
    """Images whose class is known."""

    features: np.ndarray
    logits: np.ndarray  # from a model that never saw the row's label; NaN where there is none
    labels: np.ndarray
    groups: np.ndarray  # equal numbers for images of one group, -1 for none
    chosen: np.ndarray  # picked by `suggest`, so no random sample of their class
    keys: np.ndarray  # hashes of the files' bytes

    @property
    def scored(self) -> np.ndarray:
        return np.isfinite(self.logits).all(axis=1)

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(**{name: column[rows] for name, column in vars(self).items()})


@dataclass(frozen=True)
class Evidence:
    classes: list[str]
    labeled: Examples
    val: Examples | None = None
    memorised: bool = False  # the features were trained on the labels, so labeled rows look easier than new images
    verdict: str = ""  # whether the pool helped, in a plain sentence or two; empty if that was not tested
    temperature: float | None = None  # that calibrates the logits; None leaves it to the Advisor
    model_checksum: str = ""  # of the weights that it belongs to
    pool: Outputs | None = field(default=None, repr=False)  # a random sample; not saved
    # A few pool images, kept if `memorised`: they show what the features and logits of new images look like.
    unseen_features: np.ndarray = field(default_factory=lambda: np.zeros(0))
    unseen_logits: np.ndarray = field(default_factory=lambda: np.zeros(0))
    declined: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))  # keys of suggestions left unlabeled

    def known_labels(self, keys: np.ndarray) -> np.ndarray:
        """The label of each file that has one, by its hash, and -1 for the others."""
        known = [self.labeled] if self.val is None else [self.labeled, self.val]
        labels = {key: label for part in known for key, label in zip(part.keys.tolist(), part.labels, strict=True)}
        return np.array([labels.get(key, -1) for key in keys.tolist()], np.int64)

    def sampled_counts(self) -> np.ndarray:
        """Labels per class, without those that `suggest` sought out."""
        return np.bincount(self.labeled.labels[~self.labeled.chosen], minlength=len(self.classes))

    def held_out(self) -> Examples:
        """The rows that behave like new images under the saved classifier. There may be none."""
        fair = self.labeled.take(self.labeled.scored & (not self.memorised))
        if self.val is None:
            return fair
        return Examples(**{name: np.concatenate([rows, vars(self.val)[name]]) for name, rows in vars(fair).items()})

    def save(self, run: Path) -> None:
        about = {"version": VERSION, **{name: getattr(self, name) for name in _PLAIN}}
        arrays: dict[str, Any] = {"about": json.dumps(about), **{name: getattr(self, name) for name in _ARRAYS}}
        for part, examples in {"labeled": self.labeled, "val": self.val}.items():
            if examples is not None:
                arrays |= {f"{part}.{name}": column for name, column in vars(examples).items()}
        with atomic_path(run / FILE_NAME) as partial, partial.open("wb") as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, run: Path) -> "Evidence":
        path = run / FILE_NAME
        try:
            with np.load(path) as stored:
                about = json.loads(stored["about"].item())
                if about.pop("version") != VERSION:
                    raise UserError(f"{path} was written by another version of tailwise. Fit again, or upgrade.")
                parts: dict[str, Any] = {
                    part: Examples(**{name: stored[f"{part}.{name}"] for name in Examples.__annotations__})
                    for part in ("labeled", "val")
                    if f"{part}.labels" in stored
                }
                return cls(**about, **parts, **{name: stored[name] for name in _ARRAYS})
        except UserError:
            raise
        except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile) as error:
            raise UserError(f"{path} is missing or damaged, so {run} is not a whole run. Fit again.") from error


def pool_sample(pool_size: int, most: int = POOL_SAMPLE) -> np.ndarray:
    """The pool rows that the report describes: all of them, or a fixed random sample of a very large pool."""
    if pool_size <= most:
        return np.arange(pool_size)
    return np.sort(np.random.default_rng(0).choice(pool_size, most, replace=False))


def build_evidence(
    dataset: Dataset,
    labeled_features: np.ndarray,
    *,
    memorised: bool,
    out_of_fold: np.ndarray | None = None,
    val: Outputs | None = None,
    pool: Outputs | None = None,
    verdict: str = "",
) -> Evidence:
    """The one call that a fit mode makes. Features are the saved classifier's, of images without augmentation.

    `memorised` is true if training changed the features (scratch, tune). `out_of_fold` holds logits for equal classes,
    NaN in rows that could not be held out; with `memorised` they are those of the frozen stage, and are only reported.
    """
    if out_of_fold is None:
        out_of_fold = np.full((len(dataset.labels), len(dataset.classes)), np.nan)
    labeled = _examples(dataset.labeled, dataset.labels, Outputs(labeled_features, out_of_fold))
    held = None if val is None or dataset.val is None else _examples(dataset.val, dataset.val_labels, val)
    declined = content_keys(dataset.pool.take(np.array(dataset.pool.chosen, bool)))
    evidence = Evidence(list(dataset.classes), labeled, held, memorised, verdict, declined=declined)
    if pool is None or not len(pool.logits):
        return evidence
    if memorised:
        few = np.random.default_rng(0).permutation(len(pool.logits))[:1000]
        evidence = replace(evidence, unseen_features=pool.features[few], unseen_logits=pool.logits[few])
    return replace(evidence, pool=pool)


def _examples(catalog: Catalog, labels: Any, outputs: Outputs) -> Examples:
    return Examples(
        features=np.asarray(outputs.features, np.float32),
        logits=np.asarray(outputs.logits, np.float32),
        labels=np.asarray(labels, np.int64),
        groups=catalog.group_numbers(),
        chosen=np.asarray(catalog.chosen, bool),
        keys=content_keys(catalog),
    )
