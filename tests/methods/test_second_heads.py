"""ABC, cRT, CoSSL and TRAS."""

import math

import pytest
import torch
from by_hand import batch, build, close, features, guess, logits_of, losses

EVEN_NOISE = ((torch.arange(10_000) + 0.5) / 10_000)[:, None].expand(-1, 4)


def abc_keep_rates(method, progress):
    """Of labeled and pool images of each class, read off losses that are log 3 for every image kept."""
    rates = []
    for label in range(3):
        weak = features(torch.zeros(10_000, 3), 20 * torch.eye(3)[label].expand(10_000, -1))
        noise = {"labeled_noise": EVEN_NOISE, "pool_noise": EVEN_NOISE}
        given = batch(method, labels=[label] * 10_000, weak=weak, strong=0 * weak[None], progress=progress, **noise)
        terms = losses(method, given)
        rates.append([terms["balanced_labeled"], terms["balanced_consistency"]])
    return torch.tensor(rates).T / math.log(3)


@pytest.mark.parametrize(("epoch", "pool"), [(0, [1, 1, 1]), (250, [0.55, 0.6667, 1]), (499, [0.1018, 0.3347, 1])])
def test_abc_keep_rates_of_the_worked_example(epoch, pool):
    close(abc_keep_rates(build("abc")[0], epoch / 500), [[0.1, 0.3333, 1], pool], 2e-4)


def test_abc_keeps_everything_when_labels_are_balanced():
    close(abc_keep_rates(build("abc", counts=(9, 9, 9))[0], 0.9), torch.ones(2, 3))


def test_abc_has_soft_targets_summed_over_views_and_an_empty_mask_costs_nothing():
    target = torch.tensor([[0.96, 0.03, 0.01]])
    weak, entropy = features(torch.zeros(1, 3), target.log()), torch.special.entr(target).sum()
    for summed, views in {True: 2, False: 1}.items():
        method, _ = build("abc", {"abc.sum_views": summed})
        terms = losses(
            method, batch(method, weak=weak, strong=weak.expand(2, 1, 6), labeled_noise=torch.ones(1, 4) / 2)
        )
        close(terms["balanced_consistency"], views * entropy)
        assert terms["balanced_labeled"] == terms["consistency"] == 0


def blend_batch(method, label):
    noise = torch.cartesian_prod(*[EVEN_NOISE[50::100, 0]] * 2)
    extra = {"balanced": features([[1, 0, 2]]).expand(10_000, -1), "partners": torch.zeros(10_000, 6)}
    return batch(method, labels=[label] * 10_000, labeled_noise=noise, extra=extra | {"pool": torch.zeros(1, 6)})


def test_cossl_blends_as_in_the_worked_example():
    method, part = build("cossl")
    own_share = torch.stack([part.enhanced(blend_batch(method, label))[:, 0] for label in range(3)])
    close((own_share < 1).float().mean(1), [0, 0.7, 0.9])
    blended = own_share[own_share < 1]
    close([blended.min(), blended.mean(), blended.max()], [0.6, 0.8, 1], 0.005)


@pytest.mark.parametrize(("settings", "counts"), [({"cossl.least_blend": 1}, (100, 30, 10)), ({}, (9, 9, 9))])
def test_cossl_without_blending_is_crt(settings, counts):
    methods = (build(name, settings, counts)[0] for name in ("cossl", "crt"))
    close([losses(method, blend_batch(method, 2))["balanced_labeled"] for method in methods], [0.4076, 0.4076])


def test_cossl_takes_pseudo_labels_from_its_head_on_the_averaged_encoder():
    method, _ = build("cossl")
    averaged = features([[9, 0, 0]], logits_of([[0.1, 0.2, 0.7]]))
    close(guess(method, batch(method, weak=features([[0, 9, 0]]), extra={"pool": averaged})).probs, [[0.1, 0.2, 0.7]])


def test_tras_targets_of_the_worked_example():
    _, part = build("tras")
    close(part.strength, [2.1395, 2.4651, 3.3953])
    targets = part.target(torch.tensor([[4.0, 1, 0]] * 2), torch.tensor([0, 2]))
    close(targets, [[0.2943, 0.2381, 0.4677], [0.1056, 0.1819, 0.7125]])


def test_tras_student_picks_strength_and_mask_after_the_warm_up():
    method, _ = build("tras")
    student = logits_of([0.5, 0.3, 0.2])
    views = {
        "labeled": features([[0, 0, 0]], [[2, 1.5, 0.5]]),
        "labels": [2],
        "weak": features([[2, 1.5, 0.5], [9, 0, 0]], [[0, 0, 9], [1, 0, 0]]),
        "strong": features([[[4, 1, 0]] * 2], student.expand(1, 2, 3)),
    }
    early, late = (losses(method, batch(method, number=number, **views)) for number in (5499, 5500))
    assert early["balanced_labeled"] == early["balanced_consistency"] == 0
    close(late["balanced_labeled"], 3.9885)
    close(late["balanced_consistency"], -(torch.tensor([0.1056, 0.1819, 0.7125]) * student).sum() / 2)
    close(guess(method, batch(method, **views)).probs[0], torch.tensor([2.3365, 3.0404, 3.1391]).softmax(0))
