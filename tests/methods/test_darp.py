import numpy as np
import pytest
import torch
from by_hand import batch, build, close, features, guess, last_stage, logits_of, run_at
from scipy.optimize import brentq
from scipy.special import logsumexp
from toy_features import feature_setup

from tailwise.methods.blocks.confusion import confusion, fit_positive, invert, split_held_out
from tailwise.methods.blocks.refinery import match_totals
from tailwise.training.loop import train

TABLE = [[0.9, 0.1], [0.8, 0.2], [0.6, 0.4], [0.55, 0.45]]
REFINED = [[1, 0], [1, 0], [0.5259, 0.4741], [0.4741, 0.5259]]


def obvious_solver(table, totals, delta=2, rounds=10):
    """One class at a time, in float64, with bracketed roots."""
    start = np.zeros_like(table)
    for c, total in enumerate(totals):
        top = np.argsort(-table[:, c])[: int(delta * total)]
        start[top, c] = table[top, c] * (total + 1e-6) / (table[top, c].sum() + 1e-6)
    start = (start + 1e-6) / (start + 1e-6).sum(1, keepdims=True)
    entropy, nu = np.maximum(-(start * np.log(start + 1e-6)).sum(1), 1e-6), np.zeros(len(totals))

    def excess(value, column, total):
        return logsumexp(column - value * entropy) - np.log(total)

    for _ in range(rounds):
        scaled = np.log(start) - logsumexp(np.log(start) - entropy[:, None] * nu, 1, keepdims=True)
        nu = np.array([brentq(excess, -1e8, 1e8, pair) for pair in zip(scaled.T, totals, strict=True)])
    final = np.log(start) - entropy[:, None] * nu
    return np.exp(final - logsumexp(final, 1, keepdims=True))


def test_the_worked_example():
    close(match_totals(torch.tensor(TABLE), torch.tensor([3.0, 1.0]), 2, 10), REFINED, 2e-4)


@pytest.mark.parametrize("sharpness", [1, 4])
def test_the_solver_agrees_with_an_obvious_one(sharpness):
    logits = sharpness * (np.random.default_rng(0).normal(size=(300, 5)) + np.linspace(1, 0, 5))
    table, totals = torch.tensor(logits).softmax(1), torch.tensor([20.0, 40, 60, 80, 100])
    close(match_totals(table.float(), totals, 2, 10), obvious_solver(table.numpy(), totals.numpy()), 5e-3)


def test_a_class_that_the_pool_lacks_gets_no_pseudo_labels():
    table = torch.randn(100, 3, generator=torch.Generator().manual_seed(0)).mul(5).softmax(1)
    refined = match_totals(table, torch.tensor([50.0, 50.0, 0.0]), 2, 10)
    close(refined.sum(1), torch.ones(100))
    assert refined[:, 2].sum() < 1e-3


def test_targets_come_from_the_table_once_it_is_rebuilt_and_unseen_rows_are_scored_first():
    method, part = build("darp", {"darp.pool_mix": "labeled"}, counts=(30, 10))
    seen = batch(method, weak=features(logits_of(TABLE[:3])))
    method.observe(seen, last_stage(method))
    later = batch(method, weak=features(logits_of([[0.3, 0.7]] * 4)))
    part.refresh(run_at(method, 0, number=99_990))
    close(guess(method, later).probs, [[0.3, 0.7]] * 4)
    part.refresh(run_at(method, 0, number=100_000, logits=lambda rows: logits_of(TABLE)[rows - 40]))
    close(guess(method, later).probs, REFINED, 2e-4)


def test_the_estimate_of_the_worked_example():
    probs = torch.tensor([[0.8, 0.2], [1.0, 0.0], [0.4, 0.6]])
    matrix, predicted = confusion(probs, torch.tensor([0, 0, 1])), torch.tensor([0.65, 0.35])
    close(matrix, [[0.9, 0.4], [0.1, 0.6]])
    close(invert(matrix, predicted), [0.5, 0.5])
    close(fit_positive(matrix, predicted, torch.tensor([0.9, 0.1])), [0.5, 0.5])


def test_negative_and_ill_determined_estimates_are_not_accepted():
    matrix, predicted = torch.tensor([[0.9, 0.4], [0.1, 0.6]]), torch.tensor([0.95, 0.05])
    assert invert(matrix, predicted) is None
    close(fit_positive(matrix, predicted, torch.tensor([0.5, 0.5])), [1, 0])
    assert invert(torch.tensor([[0.501, 0.499], [0.499, 0.501]]), torch.tensor([0.5, 0.5])) is None


def test_every_class_is_both_trained_and_measured_on():
    labels = torch.tensor([0] * 30 + [1] * 5 + [2])
    trained, measured = split_held_out(labels, 10)
    assert torch.bincount(labels[trained]).tolist() == [20, 3, 1]
    assert torch.bincount(labels[measured]).tolist() == [10, 2, 1]
    assert set(trained.tolist()) & set(measured.tolist()) == {35}


def test_a_reversed_pool_is_estimated_and_all_labels_come_back():
    setup = feature_setup(
        "darp", {"darp.estimation_share": 1, "darp.held_out": 60}, labeled=(400, 200, 140, 100), pool=(20, 80, 100, 200)
    )
    assert len(train(setup, until=1)[0].labeled[0]) == 840 - (60 + 60 + 60 + 50)
    trainer, _ = train(setup, until=41)
    close(trainer.method.parts["darp"].pool_prior, [0.05, 0.2, 0.25, 0.5], 0.06)
    assert trainer.labeled[0].tolist() == list(range(840))
