"""How often the classifier is right, where it goes wrong, and which labels look wrong, from held-out predictions."""

from dataclasses import dataclass

import numpy as np

from tailwise.analysis.evidence import Examples

Z95 = 1.959964
LEARNING_POWER = 0.25  # with few labels, a class's error falls about as this power of their number


@dataclass(frozen=True)
class Accuracy:
    balanced: float  # mean recall over the tested classes
    low: float
    high: float
    tested: np.ndarray  # images per class
    right: np.ndarray


def wilson(rate: np.ndarray | float, trials: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's 95% interval, which stays honest at five right out of five."""
    pull = Z95**2 / np.asarray(trials)
    centre = rate + pull / 2
    reach = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4)
    return np.clip((centre - reach) / (1 + pull), 0, 1), np.clip((centre + reach) / (1 + pull), 0, 1)


def random_rows(examples: Examples) -> np.ndarray:
    """Rows fit to measure with. Images from `suggest` are picked for being hard, so they would understate accuracy."""
    return np.flatnonzero(examples.scored & ~examples.chosen)


def group_effect(residuals: np.ndarray, groups: np.ndarray) -> float:
    """How many images it takes to be worth one independent image, when those of a group go wrong together."""
    alone = float(np.square(residuals).sum())
    grouped = groups >= 0
    together = np.square(np.bincount(groups[grouped], residuals[grouped])).sum() + np.square(residuals[~grouped]).sum()
    return max(1.0, float(together) / alone) if alone else 1.0


def measure_accuracy(examples: Examples, *, cross_validated: bool = False) -> Accuracy | None:
    """If `cross_validated`, the interval's upper end allows for the final model having learned from more labels."""
    sample = examples.take(random_rows(examples))
    if not len(sample.labels):
        return None
    classes = sample.logits.shape[1]
    correct = sample.logits.argmax(axis=1) == sample.labels
    tested = np.bincount(sample.labels, minlength=classes)
    right = np.bincount(sample.labels[correct], minlength=classes)
    recall = right / np.maximum(tested, 1)
    balanced = float(recall[tested > 0].mean())
    weights = 1 / tested[sample.labels]
    # A rare class's image counts for more in a mean of recalls, so the sample is worth fewer images than it holds.
    worth = weights.sum() ** 2 / np.square(weights).sum()
    worth /= group_effect(weights * (correct - recall[sample.labels]), sample.groups)
    low, high = wilson(balanced, worth)
    if cross_validated:  # a fold holds out a fifth of a class, and one label at least
        trained_share = 1 - np.maximum(1 / tested[tested > 0].clip(2), 0.2)
        high = np.minimum(high + np.mean((1 - recall[tested > 0]) * (1 - trained_share**LEARNING_POWER)), 1)
    return Accuracy(balanced, float(low), float(high), tested, right)


def main_confusions(examples: Examples, limit: int) -> list[tuple[int, int, np.ndarray]]:
    """(true class, guessed class, rows) for the mistakes that cost the most balanced accuracy."""
    rows = random_rows(examples)
    classes = examples.logits.shape[1]
    truth, guess = examples.labels[rows], examples.logits[rows].argmax(axis=1)
    cells = truth * classes + guess
    wrong, counts = np.unique(cells[truth != guess], return_counts=True)
    # The 5 keeps one slip in a class of two images from outranking a steady confusion.
    cost = counts / (np.bincount(truth, minlength=classes)[wrong // classes] + 5)
    worst = wrong[np.argsort(-cost, kind="stable")[:limit]]
    return [(int(cell // classes), int(cell % classes), rows[cells == cell]) for cell in worst]


def suspect_labels(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Rows whose held-out probabilities all but rule out their label and favour one other class, worst first."""
    own = probabilities[np.arange(len(labels)), labels]
    counts = np.bincount(labels, minlength=probabilities.shape[1])
    # Where a class as a whole is seldom recognised, a low probability says little about one of its labels.
    usual = (np.bincount(labels, np.nan_to_num(own), len(counts)) / np.maximum(counts, 1))[labels]
    best = probabilities.max(axis=1)
    rows = np.flatnonzero((best > 0.6) & (own < 0.1 * usual) & (usual > 0.2))
    return rows[np.argsort(own[rows] / (best * usual)[rows], kind="stable")]
