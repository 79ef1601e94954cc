"""SimPro, CPE and CDMAD, against their formulas written out one image at a time."""

import pytest
import torch
import torch.nn.functional as F
from by_hand import batch, build, close, features, last_stage, losses
from toy import toy_setup

from tailwise.training.loop import train

LABELS = torch.tensor([0, 2, 1, 0])


def random(seed, *shape):
    return 3 * torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def assert_terms(terms, expected):
    assert terms == pytest.approx({name: float(term) for name, term in expected.items()}, abs=1e-4)


def test_simpro_step_and_epoch():
    method, part = build("simpro", pool=4000, labeled_batch=4, pool_batch=32)
    pool_prior, prior = torch.tensor([0.2, 0.3, 0.5]), method.task.prior
    part.pool_prior.copy_(pool_prior)
    labeled, weak, strong = random(0, 2, 4, 3), random(1, 32, 3), random(2, 2, 32, 3)
    views = {"labeled": features(labeled[0]), "weak": features(weak), "strong": features(strong)}
    given = batch(method, labels=LABELS, extra={"labeled strong": features(labeled[1])}, **views)

    targets = (weak + 2 * pool_prior.log()).softmax(1)
    kept = [row for row in range(32) if targets[row].max() >= 0.95]
    assert 0 < len(kept) < 32
    supervised = sum(F.cross_entropy(view + 2 * prior.log(), LABELS) for view in labeled) / 2
    pool = sum(F.cross_entropy(view[row] + 2 * prior.log(), targets[row]) for view in strong for row in kept) / 64
    assert_terms(losses(method, given), {"labeled": 35 / 125 * supervised, "consistency": pool})

    method.observe(given, last_stage(method))
    part.refresh(None)
    found, counts = targets[kept].sum(0), torch.tensor([2, 1, 1])
    close(part.pool_prior, 0.9 * pool_prior + 0.1 * found / (found.sum() + 1))
    close(part.joint_prior, 0.9 * prior + 0.1 * (counts + found) / (counts + found).sum())


@pytest.mark.parametrize("pool_batch", [512, 64])
def test_simpro_has_the_published_weights_under_any_batch_size(pool_batch):
    parts = [build("simpro", counts=(1000, 236), pool=pool, pool_batch=pool_batch)[1] for pool in (9922, 40_000)]
    assert [part.alpha for part in parts] == [19 / 19, 19 / 78]
    assert parts[0].pool_weight * pool_batch == 512


def test_cpe_step():
    counts = (5, 100, 8, 60, 30, 40, 20, 10, 80, 15)
    method, part = build("cpe", counts=counts, threshold=0.6)
    for seed, parameter in enumerate(part.parameters()):
        parameter.copy_(random(10 + seed, *parameter.shape) / 3)
    labeled, weak, strong = random(0, 4, 20), random(1, 24, 20), random(2, 24, 20)
    terms = losses(method, batch(method, labeled=labeled, labels=LABELS, weak=weak, strong=strong[None]))

    rows, ranked = torch.cat([labeled, weak, strong]), sorted(counts, reverse=True)
    norms = zip(part.scales.view(3, -1), part.shifts.view(3, -1), strict=True)
    normed = torch.stack([F.batch_norm(rows, None, None, scale, shift, training=True) for scale, shift in norms])
    expected = {}
    for number, (expert, tau) in enumerate(zip(part.experts, (0, 2, 4), strict=True), 1):
        by_norm, added = expert(normed), []
        mean = by_norm.mean(0)
        for row in range(4, 28):
            confidence, label = mean[row].softmax(0).max(0)
            for norm, first in enumerate((0, 2, 4)):
                if confidence >= 0.6 and ranked.index(counts[label]) >= first:
                    added.append(F.cross_entropy(by_norm[norm, row + 24], label))
        expected[f"labeled_{number}"] = F.cross_entropy(mean[:4] + tau * method.task.prior.log(), LABELS)
        expected[f"consistency_{number}"] = sum(added) / len(added)
    assert_terms(terms, expected)

    for _ in range(200):
        method.observe(
            batch(method, labeled=labeled, labels=LABELS, weak=weak, strong=strong[None]), last_stage(method)
        )
    close(part.predict(rows), part.experts[1](normed).mean(0), 1e-3)


@pytest.mark.parametrize(("step", "debiased"), [(50_499, False), (50_501, True)])
def test_cdmad_has_soft_targets_and_no_threshold(step, debiased):
    method, _ = build("cdmad")
    weak, strong, blank = random(0, 8, 3) / 3, random(1, 2, 8, 3), torch.tensor([[2.0, 0, -1]])
    views = {"weak": features(weak), "strong": features(strong), "extra": {"blank": features(blank)}}
    targets = (weak - blank * debiased).softmax(1)
    expected = sum(F.cross_entropy(view, targets) for view in strong) / 2
    close(losses(method, batch(method, progress=step / 250_000, **views))["consistency"], expected)


def test_cdmad_finds_every_class_equally_likely_for_an_image_that_normalises_to_ones():
    trainer, _ = train(toy_setup("cdmad", steps=5))
    encoder = trainer.state.average.encoder
    blank = (255 * (encoder.mean + encoder.std)).round().byte().repeat(1, 8, 8, 1)
    close(trainer.predict(trainer.encode(blank.numpy())), torch.zeros(1, 3))
    assert trainer.blank_logits().abs().max() > 0.01
