import numpy as np
import pytest
from blobs import Blobs, evidence_of, examples

from tailwise.analysis import suggestions
from tailwise.analysis.familiarity import Familiarity


def pick(advisor, features, logits, mix, n):
    flagged = advisor.familiarity.flags(features)
    return suggestions.choose(advisor, features, logits, flagged, np.arange(len(logits)), np.array(mix), n)


def test_rare_classes_are_sought_out_with_a_reason():
    world = Blobs(3, 5)
    features, logits, labels = world.draw([3400, 500, 80])
    picks = pick(world.advisor([150, 30, 3]), features, logits, [0.855, 0.125, 0.02], 40)
    assert np.mean(labels[[one.row for one in picks]] == 2) > 0.2
    assert "may be c2, a rare class with 3 labels" in {one.reason for one in picks}


def test_near_copies_come_only_when_nothing_else_is_left(monkeypatch):
    monkeypatch.setattr(suggestions, "ROUND", 7)
    world = Blobs(2, 3)
    advisor, (features, logits, _) = world.advisor([30, 30]), world.draw([10, 10])
    features = np.r_[features, advisor.evidence.labeled.features[:5]].repeat(4, axis=0)
    features += world.random.normal(0, 0.02, features.shape)
    logits = np.r_[logits, np.zeros((5, 2), "f")].repeat(4, axis=0)
    rows = [one.row for one in pick(advisor, features, logits, [0.5, 0.5], 500)]
    assert sorted(row // 4 for row in rows[:20]) == list(range(20))
    assert sorted(rows) == list(range(100))


def test_a_new_class_is_offered_but_cannot_fill_the_list():
    world = Blobs(6, 10)
    features, logits, labels = world.draw([300, 300, 200, 200, 200, 200])
    picks = pick(world.advisor([40, 40], lambda logits: logits[:, :2]), features, logits[:, :2], [0.5, 0.5], 30)
    strange = [labels[one.row] for one in picks if one.reason.startswith("unlike anything labeled")]
    assert len(strange) == 6
    assert set(strange) == {2, 3, 4, 5}


@pytest.mark.parametrize("copies", [1, 3])
def test_the_limit_flags_new_classes_and_few_ordinary_images_even_with_bursts(copies):
    world = Blobs(4, 10)
    features, logits, labels = (column.repeat(copies, axis=0) for column in world.draw([100, 50, 20]))
    features += world.random.normal(0, 0.05, features.shape)
    familiarity = Familiarity(evidence_of(examples(logits, labels, features)))
    new, _, truth = world.draw([500] * 4)
    flagged = familiarity.distances(new) > familiarity.limit
    assert 0.01 < flagged[truth < 3].mean() < 0.1
    assert flagged[truth == 3].mean() > 0.95
