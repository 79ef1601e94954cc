import shutil
from dataclasses import replace

import numpy as np
import pytest
from toy import QUICK_FIT, write_folders

import tailwise
from tailwise.cli.main import main
from tailwise.core.errors import TrainingError
from tailwise.data.catalog import Catalog
from tailwise.data.dataset import Dataset
from tailwise.learners.base import Candidate, Data
from tailwise.learners.collapse import describe_collapse, require_finite
from tailwise.learners.probe.heads import Head
from tailwise.stats.held_out import HeldOut
from tailwise.stats.splits import Labels

TRUTH = np.repeat(np.arange(4), [120, 40, 20, 20])
POOL = np.repeat(np.arange(4), [10, 10, 40, 140])
ROWS = np.arange(len(TRUTH))


def right_on(share, truth=TRUTH):
    """Guesses that are right for that share of each class, in tenths."""
    return np.where(np.arange(len(truth)) % 10 < round(10 * share), truth, (truth + 1) % 4)


def candidate(own=TRUTH, held_out=TRUTH, pool=POOL, **more):
    """One that makes these guesses."""
    labels, one_hot = Labels.of(TRUTH), np.eye(4, dtype=np.float32)
    data = Data(one_hot[np.r_[own, pool]], labels, dataset=Dataset(list("abcd"), Catalog(), TRUTH))
    tested = HeldOut(one_hot[held_out], labels, ROWS, "cross-validation")
    return Candidate(
        method="m", head=Head(one_hot, np.zeros(4, np.float32)), held_out=tested, features=lambda: data, **more
    )


LABELS_ONLY = candidate(held_out=right_on(0.9), pool=right_on(0.9, POOL), inliers=ROWS)


@pytest.mark.parametrize(
    ("saved", "sign"),
    [
        (candidate(own=np.minimum(TRUTH, 1)), "2 of the 4 classes right (c, d)"),
        (candidate(own=np.maximum(TRUTH, 1)), "1 of the 4 classes right (a)"),
        (candidate(own=np.choose(TRUTH, [right_on(0.1), right_on(0), TRUTH, TRUTH])), "only 26% of its own labels"),
        (candidate(own=right_on(0.3)), "is 30%, where guessing gives 25%"),
        (candidate(own=right_on(0.6)), "labels that it trained on is 60%, where a model of the labels alone gets 90%"),
        (candidate(held_out=right_on(0.6)), "held-out labels is 60%, where a model of the labels alone gets 90%"),
        (candidate(pool=np.full(200, 1)), "never predicts 3 of the 4 classes, and on 95% of the images"),
        (candidate(added_logits=(np.tile([0, 5.0, 0, 0], (200, 1)), np.zeros((0, 4)))), "in the pool"),
    ],
)
def test_each_sign_is_named(saved, sign):
    assert sign in describe_collapse(saved, LABELS_ONLY)


@pytest.mark.parametrize(
    ("saved", "labels_only"),
    [
        (candidate(own=right_on(0.8), held_out=right_on(0.8)), LABELS_ONLY),
        (candidate(own=np.minimum(TRUTH, 2)), None),  # one rare class is missed
        (candidate(own=right_on(0.5)), None),
        (
            candidate(),
            candidate(held_out=right_on(0.4), pool=right_on(0.3, POOL), inliers=ROWS),
        ),  # it differs by being better
        (
            candidate(pool=np.full(200, 3)),
            candidate(held_out=right_on(0.9), pool=right_on(0.8, np.full(200, 3)), inliers=ROWS),
        ),
        (candidate(pool=np.r_[POOL[:30], [0] * 170]), replace(LABELS_ONLY, inliers=np.arange(30))),  # a foreign pool
        (candidate(), replace(LABELS_ONLY, features=candidate(pool=np.full(200, 0)).features)),  # as on a new camera
        (candidate(pool=np.full(200, 1)), replace(LABELS_ONLY, inliers=None)),
        (replace(candidate(), held_out=HeldOut.none(Labels.of(TRUTH))), LABELS_ONLY),
    ],
)
def test_a_model_that_is_only_weak_or_different_passes(saved, labels_only):
    assert describe_collapse(saved, labels_only) == ""


def test_outputs_that_are_not_finite_stop_the_fit():
    broken = candidate()
    require_finite(broken, broken.features())
    broken.features().items[-1] = np.nan
    with pytest.raises(TrainingError, match="collapsed"):
        require_finite(broken, broken.features())


def test_a_real_collapse_is_told_by_the_fit_the_report_and_the_model(tmp_path, caplog, capsys):
    root = write_folders(tmp_path)
    sound = tailwise.fit(root / "labeled", root / "pool", out=root / "sound", **QUICK_FIT)
    assert sound.evaluate(root / "test")["balanced_accuracy"] > 0.9 and "collapsed" not in caplog.text

    options = "--recipe paper --model wrn-10-1 --img-size 8 --steps 20 --method posthoc --set posthoc.tau=50"
    with pytest.raises(SystemExit, match="0"):
        main(["fit", f"{root}/labeled", "--unlabeled", f"{root}/pool", "--out", f"{root}/run", *options.split()])
    assert caplog.text.count("has collapsed") == 1 and "The collapsed model is in" in capsys.readouterr().out
    model = tailwise.load(root / "run")
    assert model.evaluate(root / "test")["balanced_accuracy"] < 0.7
    assert "has collapsed" in model.report(json=True)["warnings"][0]
    assert "has collapsed" in (root / "run" / "report.html").read_text(encoding="utf-8")

    caplog.clear()
    for name in ("model.json", "model.safetensors"):
        shutil.copy(root / "run" / name, root)
    tailwise.load(root)
    assert "has collapsed" in caplog.text
