"""Settings under which one method is another. Whole runs must then agree."""

import pytest
import torch
from toy_features import feature_setup, held_out_logits

from tailwise.training.loop import train

BALANCED = (12, 12, 12, 12)


def outcome(method, settings=None, **task):
    return held_out_logits(train(feature_setup(method, settings, **task))[0])


@pytest.mark.parametrize(
    ("method", "settings", "simpler"),
    [
        ("fixmatch", {"fixmatch.weight": 0}, "supervised"),
        ("fixmatch+la", {"la.tau": 0}, "fixmatch"),
        ("fixmatch+posthoc", {"posthoc.tau": 0}, "fixmatch"),
        ("crest", {"crest.generations": 1}, "fixmatch"),
    ],
)
def test_a_setting_switches_a_part_off(method, settings, simpler):
    torch.testing.assert_close(outcome(method, settings), outcome(simpler), rtol=0, atol=1e-4)
    assert (outcome(method) - outcome(simpler)).abs().max() > 0.05


@pytest.mark.parametrize("method", ["la", "posthoc"])
def test_adjustment_does_nothing_for_balanced_labels(method):
    adjusted, plain = (outcome(each, labeled=BALANCED).log_softmax(1) for each in (method, "supervised"))
    torch.testing.assert_close(adjusted, plain, rtol=0, atol=1e-4)


def test_darp_is_fixmatch_during_its_warm_up():
    def after(method, steps):
        return held_out_logits(train(feature_setup(method, {"darp.pool_mix": "labeled"}), until=steps)[0])

    torch.testing.assert_close(after("darp", 16), after("fixmatch", 16), rtol=0, atol=1e-4)
    assert (after("darp", 17) - after("fixmatch", 17)).abs().max() > 1e-3


def test_the_order_of_names_does_not_matter():
    assert torch.equal(outcome("la+daso+fixmatch"), outcome("fixmatch+daso+la"))


@pytest.mark.parametrize("method", ["crt", "cossl"])
def test_a_head_stage_changes_the_new_head_alone(method):
    setup = feature_setup(method)
    before, _ = train(setup, until=train(setup, until=1)[0].stages[0].steps)
    after, _ = train(setup, until=before.steps_done + before.stages[1].steps)
    for model in ("live", "average"):
        old, new = (dict(getattr(each.state, model).named_parameters()) for each in (before, after))
        changed = {name for name in old if not torch.equal(old[name], new[name])}
        # The average of the standard head may still settle on its last weights; nothing reads it.
        changed -= {"method.head.weight", "method.head.bias"} if model == "average" else set()
        assert changed == {f"method.parts.{method}.head.weight", f"method.parts.{method}.head.bias"}
