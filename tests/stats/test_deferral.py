import numpy as np
import pytest

from tailwise.stats.deferral import imitating_temperature, least_margin

EVEN = np.array([0.5, 0.5])


def models(wrong):
    """The fast model's margins are 1 to 200, and the slow one overrules it at those in `wrong`."""
    margins = np.arange(1.0, 201)
    return np.c_[margins, 0 * margins], np.c_[np.where(np.isin(margins, wrong), -30, 30), 0 * margins]


def test_the_fast_model_answers_down_to_where_its_slips_would_cost_too_much():
    fast, slow = models([150, 90, 40])  # each costs half a point
    assert [least_margin(fast, slow, EVEN, loss) for loss in (0.001, 0.006, 0.02)] == [151, 91, 1]


def test_a_slip_in_a_rare_class_costs_more():
    assert least_margin(*models([150]), np.array([0.99, 0.01]), 0.02) == 151


def test_it_never_answers_on_thin_evidence_or_when_its_surest_is_wrong():
    fast, slow = models([200])
    assert least_margin(fast, slow, EVEN, 0.001) is None
    assert least_margin(fast[:50], slow[:50], EVEN, 0.001) is None


def test_the_temperature_undoes_a_scale():
    logits = np.random.default_rng(0).normal(0, 2, (50, 4))
    assert imitating_temperature(logits / 3, logits) == pytest.approx(1 / 3, rel=0.02)
