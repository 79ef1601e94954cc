"""ACR against the paper's formulas, written again in NumPy and float64."""

import numpy as np
import pytest
import torch
from scipy.special import log_softmax, rel_entr, softmax

from tailwise.core.records import Batch, Task, Views
from tailwise.core.settings import Settings
from tailwise.methods.composite import Method, configure


def make_method(counts, **settings):
    """Features are the two heads' logits side by side, and each head reads its own half."""
    counts, classes = torch.tensor(counts).float(), len(counts)
    sizes = {"num_rows": 1000, "pool_rows": range(1000), "steps": 250_000, "labeled_batch": 3, "pool_batch": 6}
    task = Task(counts=counts, width=2 * classes, threshold=0.95, **sizes)
    method = Method(configure("acr", Settings({f"acr.{key}": value for key, value in settings.items()})), task)
    method.head.weight.data, method.parts["acr"].head.weight.data = torch.eye(2 * classes).split(classes)
    return method, method.parts["acr"], method.plan()[0]


@pytest.fixture
def worked():
    random = np.random.default_rng(0)
    inputs = {
        "labeled_counts": [70, 20, 7, 3],
        "tau_t": 0.8,
        "labels": [2, 0, 3],
        # The rows are kept by the plain guess; the adjusted ones; none; Eq. 4's; the balanced head; and all of them.
        "standard_weak": [[4.6, 0, 0, 0], [0, 0, 0, 3], [1, 1, 0, -1], [2, 0, -1, 2], [1, 1.5, 0, -2], [0, 0, 7, 0]],
        "balanced_weak": [[1, 0, 0, 0], [0, 0, 1, 6], [0, 1, 0, 0], [0, 0, 1, 2], [6, 0, 1, 0], [0, 0, 6, 0]],
        "row_is_labeled_image": [False] * 5 + [True],
        "estimate_before": [0.15, 0.1, 0.3, 0.45],
    }
    for head in ("standard", "balanced"):
        inputs[f"{head}_labeled"] = random.normal(size=(3, 4)).tolist()
        inputs[f"{head}_strong"] = random.normal(size=(2, 6, 4)).tolist()
    return {"inputs": inputs, "expected": by_the_paper({name: np.array(value) for name, value in inputs.items()})}


def by_the_paper(given, tau=2.0, threshold=0.95, momentum=0.99):
    prior = given["labeled_counts"] / given["labeled_counts"].sum()

    def confident(logits):
        return softmax(logits, -1).max(-1) >= threshold

    def cross_entropy(logits, targets, mask=1):
        return -(log_softmax(logits, -1)[..., np.arange(len(targets)), targets] * mask).mean()

    weak, balanced_weak = given["standard_weak"], given["balanced_weak"]
    adapted, adjusted = (weak - strength * np.log(prior) for strength in (given["tau_t"], tau))
    mask, balanced_mask = confident(adapted) | confident(weak), confident(adjusted) | confident(balanced_weak)
    losses = {
        "labeled": cross_entropy(given["standard_labeled"], given["labels"]),
        "consistency": cross_entropy(given["standard_strong"], adapted.argmax(1), mask),
        "balanced_labeled": cross_entropy(given["balanced_labeled"] + tau * np.log(prior), given["labels"]),
        "balanced_consistency": cross_entropy(given["balanced_strong"], adjusted.argmax(1), balanced_mask),
    }
    counted = balanced_weak.argmax(1)[confident(balanced_weak) & ~given["row_is_labeled_image"]]
    estimate = momentum * given["estimate_before"] + (1 - momentum) * np.bincount(counted, minlength=4) / len(counted)
    anchors = np.stack([prior, np.full(4, 0.25), prior[::-1]])
    distances = (rel_entr(anchors, estimate) + rel_entr(estimate, anchors)).sum(1) / 2
    return {
        "losses": losses,
        "standard_targets": adapted.argmax(1).tolist(),
        "standard_mask": mask.tolist(),
        "balanced_targets": adjusted.argmax(1).tolist(),
        "balanced_mask": balanced_mask.tolist(),
        "estimate_after": estimate,
        "distances": distances,
        "tau": tau * softmax(distances)[0],
    }


def worked_step(given, number=3000, **settings):
    method, acr, stage = make_method(given["labeled_counts"], **settings)
    acr.adaptive_tau.fill_(given["tau_t"])
    acr.estimate.copy_(torch.tensor(given["estimate_before"]))
    views = [
        torch.cat([torch.tensor(given[f"{head}_{view}"]) for head in ("standard", "balanced")], -1).requires_grad_()
        for view in Views._fields
    ]
    batch = Batch(
        features=Views(*views),
        labels=torch.tensor(given["labels"]),
        pool_rows=torch.where(torch.tensor(given["row_is_labeled_image"]), 0, 500),
        extra={},
        balanced_labels=torch.zeros(0),
        labeled_noise=torch.zeros(3, 4),
        pool_noise=torch.zeros(6, 4),
        labeled_prior=method.task.prior,
        number=torch.tensor(number),
        progress=torch.tensor(0.0),
    )
    return method, acr, stage, batch


def test_losses_targets_and_masks(worked):
    method, _, stage, batch = worked_step(worked["inputs"])
    expected = worked["expected"]
    terms, pseudo_labels = method.losses(batch, stage)
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(expected["losses"], abs=2e-6)
    assert expected["standard_mask"] == [True, True, False, False, False, True]
    assert expected["balanced_mask"] == [False, True, False, True, True, True]
    assert method.read(batch, stage).guess.labels.tolist() == expected["standard_targets"]
    assert (pseudo_labels >= 0).tolist() == expected["standard_mask"]
    # The balanced head's targets and mask show in its gradient: negative at the target, and zero where masked.
    terms["balanced_consistency"].backward()
    gradient, mask = batch.features.strong.grad[0, :, 4:], torch.tensor(expected["balanced_mask"])
    assert gradient.any(1).tolist() == mask.tolist()
    assert gradient.argmin(1)[mask].tolist() == torch.tensor(expected["balanced_targets"])[mask].tolist()
    assert batch.features.weak.grad is None


@torch.no_grad()
def test_estimate_distances_and_tau(worked):
    method, acr, stage, batch = worked_step(worked["inputs"])
    expected = worked["expected"]
    method.observe(batch, stage)
    acr.refresh(None)
    assert acr.estimate.tolist() == pytest.approx(expected["estimate_after"], abs=1e-6)
    assert acr.distances().tolist() == pytest.approx(expected["distances"], abs=2e-6)
    assert acr.adaptive_tau.item() == pytest.approx(expected["tau"], abs=2e-6)


@torch.no_grad()
def test_nothing_moves_during_the_warm_up(worked):
    method, acr, stage, batch = worked_step(worked["inputs"], number=2999)
    method.observe(batch, stage)
    acr.refresh(None)
    assert acr.estimate.tolist() == pytest.approx(worked["inputs"]["estimate_before"])
    assert acr.adaptive_tau.item() == pytest.approx(0.8)


def test_with_no_confident_image_the_pool_changes_nothing(worked):
    method, acr, stage, batch = worked_step(worked["inputs"], target_tau=0)
    batch = batch._replace(features=batch.features._replace(weak=torch.zeros(6, 8)))
    terms, _ = method.losses(batch, stage)
    with torch.no_grad():
        method.observe(batch, stage)
    assert terms["consistency"] == terms["balanced_consistency"] == 0
    assert acr.estimate.tolist() == pytest.approx(worked["inputs"]["estimate_before"])


@pytest.mark.parametrize(
    ("switch", "changed"),
    [
        ("mask_principle", {"consistency", "balanced_consistency"}),
        ("adjust_balanced_targets", {"balanced_consistency"}),
        ("balanced_softmax", {"balanced_labeled"}),
    ],
)
def test_an_ablation_changes_its_own_terms_alone(worked, switch, changed):
    full, ablated = (
        method.losses(batch, stage)[0]
        for method, _, stage, batch in (worked_step(worked["inputs"]), worked_step(worked["inputs"], **{switch: False}))
    )
    assert {name for name in full if full[name] != ablated[name]} == changed


def test_the_ablations_of_gradients_and_of_adaptation(worked):
    method, acr, stage, batch = worked_step(worked["inputs"], balanced_gradients=False, adaptive=False)
    terms, _ = method.losses(batch, stage)
    (terms["balanced_labeled"] + terms["balanced_consistency"]).backward()
    assert batch.features.labeled.grad is None and acr.head.weight.grad.any()
    with torch.no_grad():
        method.observe(batch, stage)
        acr.refresh(None)
    assert acr.adaptive_tau.item() == pytest.approx(0.8)


@pytest.mark.parametrize("order", [range(10), [3, 9, 0, 5, 1, 7, 2, 8, 6, 4]])
@pytest.mark.parametrize(("anchor", "tau"), [(0, 0.07439), (1, 0.81543), (2, 1.76128)])
def test_the_three_plateaus_whatever_the_class_order(order, anchor, tau):
    counts = torch.tensor([500, 299, 179, 107, 64, 38, 23, 13, 8, 5])
    _, acr, _ = make_method(counts[list(order)].tolist())
    mix = [counts, torch.ones(10), counts.flip(0)][anchor][list(order)]
    acr.estimate.copy_(mix / mix.sum())
    acr.distance_sum.copy_(acr.distances())
    acr.distance_count.fill_(1)
    acr.refresh(None)
    assert acr.adaptive_tau.item() == pytest.approx(tau, abs=1e-5)
