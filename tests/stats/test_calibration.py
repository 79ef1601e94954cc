import numpy as np
import pytest
from blobs import Blobs, evidence_of, examples

from tailwise.analysis.advisor import BORROWED, UNMEASURED, Advisor
from tailwise.analysis.calibration import calibrated, temperature_for


def test_a_mix_applies_bayes_rule():
    logits = 2 * np.log([[0.2, 0.6, 0.2]])
    assert calibrated(logits, 2) == pytest.approx(np.array([[0.2, 0.6, 0.2]]))
    assert calibrated(logits, 2, np.array([0.9, 0.1, 0])).tolist()[0] == pytest.approx([0.75, 0.25, 0], rel=1e-5, abs=0)


@pytest.mark.parametrize("factor", [0.4, 1, 3])
def test_the_temperature_undoes_a_known_scale_despite_imbalance(factor):
    _, logits, labels = Blobs(3, 2.5).draw([4000, 1000, 300])
    assert temperature_for(examples(factor * logits, labels)) == pytest.approx(factor, rel=0.1)


def test_a_faultless_handful_does_not_imply_certainty():
    held = examples(np.eye(2)[[0, 0, 0, 1, 1, 1]], [0, 0, 0, 1, 1, 1])
    assert 0.73 < calibrated(held.logits, temperature_for(held)).max() < 0.9


def test_a_network_that_memorised_its_labels_says_what_it_rests_on():
    world = Blobs(3, 2.5)
    _, logits, labels = world.draw([600] * 3)
    new = 4 * world.draw([300] * 3)[1]
    scratch = Advisor(evidence_of(examples(logits * np.nan, labels), memorised=True))
    assert (scratch.caveat, scratch.temperature) == (UNMEASURED, 1)
    tuned = Advisor(evidence_of(examples(logits, labels), memorised=True, unseen_logits=new))
    assert (tuned.caveat, tuned.temperature) == (BORROWED, pytest.approx(4, rel=0.15))
    checked = Advisor(evidence_of(examples(logits, labels), memorised=True, val=examples(2 * logits, labels)))
    assert (checked.caveat, checked.temperature) == ("", pytest.approx(2, rel=0.15))
