import numpy as np

from tailwise.learners.network_head import with_discriminant
from tailwise.learners.probe.heads import Head
from tailwise.stats.splits import Labels


def test_a_head_that_swallows_a_rare_class_gets_it_back():
    random, centres = np.random.default_rng(0), 2 * np.eye(2, 8, dtype=np.float32)
    classes = np.repeat([0, 1, 0, 1], [30, 5, 500, 500])
    features = centres[classes] + 0.4 * random.standard_normal((len(classes), 8), np.float32)
    trained = Head(centres, np.float32([2, -2]))
    head = with_discriminant(trained, features[:35], Labels.of(classes[:35]))
    before, after = (np.mean(each.logits(features[35:]).argmax(1) == classes[35:]) for each in (trained, head))
    assert before < 0.8 and after > 0.93
