import numpy as np
import pytest

from tailwise.stats.deferral import imitating_temperature, least_margin


def models(wrong, classes=0):
    """The fast model's margins are 1 to 200, for `classes`. The slow one overrules it at those in `wrong`."""
    margins = np.arange(1.0, 201)
    signs = np.where(classes, -1, 1) * np.ones(200)
    return np.c_[signs * margins, 0 * margins], np.c_[signs * np.where(np.isin(margins, wrong), -30, 30), 0 * margins]


def test_the_fast_model_answers_as_far_as_its_share_of_the_images_pays_for_its_slips():
    fast, slow = models([151, 90, 41], classes=np.arange(200) % 2)  # each costs about half a point
    assert [least_margin(fast, slow, loss) for loss in (0.001, 0.0115)] == [152, 91]
    assert least_margin(*models([151, 40, 39, 38], classes=np.arange(200) % 2), 0.007) == 41


def test_the_closest_calls_go_on_unless_the_slow_model_adds_too_little():
    fast, _ = models([])
    assert least_margin(fast, fast + np.array([100, 0]), 0.01) == pytest.approx(1 + 0.12 * 199)
    assert least_margin(fast, fast + np.array([5, 0]), 0.01) == pytest.approx(3.5)


def test_a_slip_in_a_rare_class_costs_more():
    assert least_margin(*models([150]), 0.02) == 151


def test_it_never_answers_on_thin_evidence_or_when_its_surest_is_wrong():
    fast, slow = models([200])
    assert least_margin(fast, slow, 0.001) is None
    assert least_margin(fast[:50], slow[:50], 0.001) is None


def test_the_temperature_undoes_a_scale():
    logits = np.random.default_rng(0).normal(0, 2, (50, 4))
    assert imitating_temperature(logits / 3, logits) == pytest.approx(1 / 3, rel=0.02)
