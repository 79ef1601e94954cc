import numpy as np
import pytest
import torch
from blobs import Blobs, held_out

from tailwise.stats.calibration import calibrate, fit_calibration, fit_temperature, softmax
from tailwise.stats.held_out import HeldOut
from tailwise.stats.splits import Labels


def test_a_prior_applies_bayes_rule():
    logits = np.log([[0.2, 0.6, 0.2]])
    assert softmax(logits) == pytest.approx(np.array([[0.2, 0.6, 0.2]]))
    assert softmax(logits, np.array([0.9, 0.1, 0])).tolist()[0] == pytest.approx([0.75, 0.25, 0], rel=1e-5, abs=0)


@pytest.mark.parametrize("factor", [0.4, 1, 3])
def test_the_temperature_undoes_a_known_scale_despite_imbalance(factor):
    _, logits, labels = Blobs(3, 2.5).draw([4000, 1000, 300])
    assert fit_temperature(held_out(factor * logits, labels)) == pytest.approx(factor, rel=0.1)


def test_a_faultless_handful_does_not_imply_certainty():
    held = held_out(np.eye(2)[[0, 0, 0, 1, 1, 1]], [0, 0, 0, 1, 1, 1])
    assert 0.73 < softmax(held.logits / fit_temperature(held)).max() < 0.9


def test_a_network_that_memorised_its_labels_says_what_it_rests_on():
    world = Blobs(3, 2.5)
    _, logits, labels = world.draw([600] * 3)
    new = 4 * world.draw([300] * 3)[1]
    teachers, nothing = held_out(logits, labels, source="teacher"), HeldOut.none(Labels.of(labels))

    def basis_and_temperature(*predictions):
        temperature, errors = calibrate(*predictions, new)
        return errors.basis, temperature

    assert basis_and_temperature(nothing, nothing) == (None, 1)
    assert basis_and_temperature(teachers, nothing) == ("teacher", pytest.approx(4, rel=0.15))
    validation = held_out(2 * logits, labels, source="validation")
    assert basis_and_temperature(teachers, validation) == ("validation", pytest.approx(2, rel=0.15))


def test_a_model_that_outgrew_its_trial_is_believed_up_to_a_point():
    world = Blobs(3, 2.0)
    _, logits, labels = world.draw([600] * 3)
    trial, nothing, new = held_out(logits, labels, source="trial"), HeldOut.none(Labels.of(labels)), logits[::2]
    lent, modest, bold, timid = (calibrate(trial, nothing, new, None, likely)[0] for likely in (np.inf, 0.9, 0.01, 9))
    assert modest == 0.9 < lent == timid
    lent_error, least_error = (1 - softmax(new / each).max(1).mean() for each in (lent, bold))
    assert 0.5 * lent_error < least_error < 0.8 * lent_error


def test_a_known_temperature_and_bias_are_recovered():
    random, prior = np.random.default_rng(0), np.array([0.8, 0.15, 0.05])
    labels = Labels.of(random.choice(3, 20_000, p=prior))
    exact = 2 * (random.normal(size=(len(labels), 3)) + 2 * labels.one_hot())  # log-likelihoods, up to a constant
    given = torch.tensor(4 * (exact + 0.5 * np.log(prior))).float()[None]
    calibration = fit_calibration(given, labels, scale_spread=1, trained_counts=labels.counts, tau_spread=0.1)
    assert calibration.weights.item() == pytest.approx(0.25, rel=0.06)
    assert np.diff(calibration.offset) / -np.diff(np.log(prior)) == pytest.approx(0.5, abs=0.06)
