import numpy as np
import pytest

from tailwise.stats.deferral import imitating_temperature, least_margin


def models(wrong, classes=0):
    """The fast model's margins are 1 to 200, for `classes`. The slow one overrules it at those in `wrong`."""
    margins = np.arange(1.0, 201)
    signs = np.where(classes, -1, 1) * np.ones(200)
    return np.c_[signs * margins, 0 * margins], np.c_[signs * np.where(np.isin(margins, wrong), -30, 30), 0 * margins]


def test_the_fast_model_answers_as_far_as_its_share_of_the_images_pays_for_its_slips():
    # A slip in 200 images of two even classes costs half a point. The 140 surest pay for 0.8, and 180 for 1.03.
    even = np.arange(200) % 2
    assert least_margin(*models([151, 60, 41, 30], even), 0.0115) == 61
    assert least_margin(*models([151, 61, 20, 19, 18], even), 0.0115) == 21


def test_the_closest_calls_go_on_unless_the_slow_model_adds_too_little():
    fast, _ = models([])
    assert least_margin(fast, fast + np.array([100, 0]), 0.01) == pytest.approx(1 + 0.1 * 199)
    assert least_margin(fast, fast + np.array([5, 0]), 0.01) == pytest.approx(3.5)


def test_slips_in_a_rare_class_cost_more_but_one_alone_does_not_decide():
    assert least_margin(*models([150, 149, 148], np.arange(200) % 2), 0.02) == pytest.approx(20.9)
    assert least_margin(*models([150, 149, 148]), 0.02) == 151
    assert least_margin(*models([150]), 0.02) < 100


def test_many_disputes_at_low_margins_raise_the_margin_though_none_was_seen_above():
    even = np.arange(200) % 2
    assert least_margin(*models(range(1, 21), even), 0.005) == pytest.approx(1 + 0.35 * 199)
    assert least_margin(*models(range(1, 61), even), 0.005) is None


def test_it_never_answers_on_thin_evidence_or_when_its_surest_are_wrong():
    assert least_margin(*models([200, 199, 198]), 0.001) is None
    fast, slow = models([])
    assert least_margin(fast[:50], slow[:50], 0.001) is None


def test_the_temperature_undoes_a_scale():
    logits = np.random.default_rng(0).normal(0, 2, (50, 4))
    assert imitating_temperature(logits / 3, logits) == pytest.approx(1 / 3, rel=0.02)
