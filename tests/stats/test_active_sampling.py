import numpy as np
from blobs import Blobs

from tailwise.stats import active_sampling


def test_rare_classes_are_sought_out_with_a_reason():
    world = Blobs(3, 5)
    features, logits, labels = world.draw([3400, 500, 80])
    picks = world.fitted([150, 30, 3]).suggest(features, logits, [0.855, 0.125, 0.02], 40)
    assert np.mean(labels[[row for row, _ in picks]] == 2) > 0.2
    assert "may be c2, a rare class with 3 labels" in {reason for _, reason in picks}


def test_near_copies_come_only_when_nothing_else_is_left(monkeypatch):
    monkeypatch.setattr(active_sampling, "ROUND", 7)
    world = Blobs(2, 3)
    fitted, (features, logits, _) = world.fitted([30, 30]), world.draw([10, 10])
    features = np.r_[features, fitted.features[:5]].repeat(4, axis=0)
    features += world.random.normal(0, 0.02, features.shape)
    logits = np.r_[logits, np.zeros((5, 2), "f")].repeat(4, axis=0)
    rows = [row for row, _ in fitted.suggest(features, logits, [0.5, 0.5], 500)]
    assert sorted(row // 4 for row in rows[:20]) == list(range(20))
    assert sorted(rows) == list(range(100))


def test_a_new_class_is_offered_but_cannot_fill_the_list():
    world = Blobs(6, 10)
    features, logits, labels = world.draw([300, 300, 200, 200, 200, 200])
    picks = world.fitted([40, 40], lambda logits: logits[:, :2]).suggest(features, logits[:, :2], [0.5, 0.5], 30)
    strange = [labels[row] for row, reason in picks if reason.startswith("unlike anything labeled")]
    assert len(strange) == 6
    assert set(strange) == {2, 3, 4, 5}
