import pytest
import torch
import torch.nn.functional as F
from by_hand import batch, build, close, features, guess, last_stage, logits_of, losses

from tailwise.methods.blocks.queues import ClassQueues

SEMANTIC = [0.1173, 0.8668, 0.0159]


def prepared(name, weak, temperature, number=4999):
    """DASO after counting (700, 250, 50), with prototypes at cosines (0.7, 0.8, 0.6) from the weak feature."""
    method, part = build(name, {"daso.mix_temperature": temperature})
    along, cosines = F.normalize(weak, dim=1), torch.tensor([[0.7], [0.8], [0.6]])
    across = F.normalize(torch.ones(6) - along.sum() * along, dim=1)
    prototypes = 3 * (cosines * along + (1 - cosines**2).sqrt() * across)
    counted = features(torch.eye(3).repeat_interleave(torch.tensor([700, 250, 50]), 0))  # none is confident
    given = batch(method, labels=[0, 1, 2], weak=counted, extra={"prototypes": prototypes}, number=number)
    method.observe(given, last_stage(method))
    part.refresh(None)
    return method, part


@pytest.mark.parametrize(
    ("linear", "temperature", "trust", "blended"),
    [
        ([0.97, 0.02, 0.01], 1.5, [1, 0.5034, 0.1722], SEMANTIC),
        ([0.02, 0.97, 0.01], 1.5, [1, 0.5034, 0.1722], [0.0690, 0.9181, 0.0130]),
        ([0.02, 0.97, 0.01], 0.3, [1, 0.0323, 0.0002], [0.0231, 0.9667, 0.0102]),
    ],
)
def test_the_worked_example(linear, temperature, trust, blended):
    weak = features(logits_of([linear]))
    method, part = prepared("daso", weak, temperature)
    close(part.trust, trust)
    close(guess(method, batch(method, weak=weak)).probs, [blended])
    terms = losses(method, batch(method, weak=weak))
    assert (terms["consistency"] > 0) == (max(blended) >= 0.95)
    close(terms["align"], torch.special.entr(torch.tensor(SEMANTIC)).sum(), 5e-4)  # whatever the mask


def test_it_is_fixmatch_during_the_warm_up():
    weak = features(logits_of([[0.97, 0.02, 0.01]]))
    method, _ = prepared("daso", weak, 1.5, number=4998)
    plain, _ = build("fixmatch")
    expected = losses(plain, batch(plain, weak=weak)) | {"align": 0}
    assert losses(method, batch(method, weak=weak)) == pytest.approx(expected)


def test_alignment_trains_through_the_strong_view_only():
    weak = features(logits_of([[0.97, 0.02, 0.01]]))
    method, _ = prepared("daso", weak, 1.5)
    weak, strong = weak.requires_grad_(), torch.ones(1, 1, 6, requires_grad=True)
    method.losses(batch(method, weak=weak, strong=strong), last_stage(method))[0]["align"].backward()
    assert weak.grad is None and strong.grad.any()


def test_with_abc_each_head_blends_by_its_own_label():
    standard, auxiliary = logits_of([[0.97, 0.02, 0.01]]), logits_of([[0.02, 0.97, 0.01]])
    weak = features(standard, auxiliary)
    method, _ = prepared("daso+abc", weak, 0.3)
    terms = losses(method, batch(method, weak=weak))
    assert terms["consistency"] == 0
    close(terms["balanced_consistency"], -(torch.tensor([0.0231, 0.9667, 0.0102]) * auxiliary).sum(), 5e-4)


def test_queues_keep_the_last_features_of_each_class():
    random, queues = torch.Generator().manual_seed(0), ClassQueues(4, 5, 2)
    values, labels = torch.randn(60, 2, generator=random), torch.randint(3, (60,), generator=random)
    for end in range(5, 61, 5):
        queues.push(values[end - 5 : end], labels[end - 5 : end])
        close(queues.sums, torch.stack([values[:end][labels[:end] == label][-5:].sum(0) for label in range(4)]))
