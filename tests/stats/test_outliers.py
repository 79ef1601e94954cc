import pytest
from blobs import Blobs, Fitted, held_out


@pytest.mark.parametrize("copies", [1, 3])
def test_the_limit_flags_new_classes_and_few_ordinary_images_even_with_bursts(copies):
    world = Blobs(4, 10)
    features, logits, labels = (column.repeat(copies, axis=0) for column in world.draw([100, 50, 20]))
    features += world.random.normal(0, 0.05, features.shape)
    detector = Fitted(held_out(logits, labels), features).detector
    new, _, truth = world.draw([500] * 4)
    flagged = detector.scores(new) > 1
    assert 0.01 < flagged[truth < 3].mean() < 0.1
    assert flagged[truth == 3].mean() > 0.95
