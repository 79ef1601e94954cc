import torch
from by_hand import batch, build, close, features, guess, losses, run_at
from pytest import approx

LOGITS = [[2, 1.5, 0.5]]


def test_adjusted_loss_of_the_worked_example():
    for name, expected in {"supervised": 2.1041, "posthoc": 2.1041, "la": 3.9885}.items():
        method, _ = build(name)
        assert losses(method, batch(method, labeled=features(LOGITS), labels=[2])) == {
            "labeled": approx(expected, abs=1e-4)
        }


def test_adjustment_leaves_pseudo_labels_alone():
    method, _ = build("la+fixmatch")
    close(guess(method, batch(method, weak=features(LOGITS))).probs, torch.tensor(LOGITS).softmax(1))


def test_post_hoc_logits_of_the_worked_example():
    method, part = build("posthoc")
    close(torch.tensor(LOGITS) + part.prediction_offset(run_at(method, 0)), [[2.3365, 3.0404, 3.1391]])


def test_both_forms_follow_an_enlarged_labeled_set():
    method, part = build("posthoc")
    run = run_at(method, 0, labeled=(torch.arange(4), torch.tensor([0, 0, 1, 2])))
    part.enter(run)
    close(part.prediction_offset(run), [0.6931, 1.3863, 1.3863])
    method, _ = build("la")
    even = batch(method, labeled=features(LOGITS), labels=[2], labeled_prior=torch.ones(3) / 3)
    assert losses(method, even)["labeled"] == approx(2.1041, abs=1e-4)


def test_fixmatch_divides_by_the_whole_batch():
    method, _ = build("fixmatch")
    weak, strong = features([[0, 0, 9], [1, 0, 0]]), features([LOGITS * 2])
    assert losses(method, batch(method, weak=weak, strong=strong))["consistency"] == approx(2.1041 / 2, abs=1e-4)
