"""Runs that an earlier release left unfinished. Never regenerate those in unfinished/."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pictures import COLOURS, encoded, put
from tiny_backbone import tiny_backbone

import tailwise

UNFINISHED = Path(__file__).parent / "unfinished"
SMALL = {"train.labeled_batch": 8, "train.pool_batch": 8}
QUOTA = {"recipe": "fast", "model": "quick-6-4", "img_size": 10, "steps": 60, "set": SMALL | {"quota.least_steps": 0}}
OPTIONS = {
    "v1-quota-fold": QUOTA,
    "v1-quota-main": QUOTA,
    "v1-acr": {"method": "acr", "img_size": 28, "steps": 40, "set": SMALL},
    "v1-acr-fast": QUOTA | {"method": "acr", "set": SMALL},  # which today would be paced
    "v1-tune": {"mode": "tune", "img_size": 28, "steps": 12, "set": SMALL},
}


def resume(name, root):
    """The very command that was interrupted. A run knows its images by their bytes, which for PPM no library moves."""
    for part, counts in {"labeled": (6, 8, 12), "pool": (25, 12, 8)}.items():
        for colour, count in zip(("blue", "green", "red"), counts, strict=True):
            for number in range(count):
                shade = np.random.RandomState([count, len(part), number]).randint(-39, 40, (1, 2, 3))
                put(root / part / colour / f"{number}.ppm", encoded((shade + COLOURS[colour]).astype(np.uint8), "PPM"))
    options = {"model": tiny_backbone(root / "vit", embed_dim=8)} | OPTIONS[name]
    return tailwise.fit(root / "labeled", root / "pool", out=root / "run", device="cpu", resume=True, **options)


@pytest.mark.parametrize("name", OPTIONS)
def test_a_released_checkpoint_is_taken_up_where_it_stopped(name, tmp_path):
    run = shutil.copytree(UNFINISHED / name, tmp_path / "run")
    before = (run / "metrics.jsonl").read_text()
    model = resume(name, tmp_path)
    after = (run / "metrics.jsonl").read_text()
    assert after.startswith(before) and len(after) > len(before)  # with their times, so not done again
    assert json.loads((run / "run.json").read_text())["finished"]
    if "recipe" not in OPTIONS[name]:  # the fast recipe's network here is too small to learn
        assert model.evaluate(tmp_path / "pool")["balanced_accuracy"] > 0.85
    elif name.endswith("main"):  # the prior is estimated once, so it must come from the checkpoint
        assert len({str(json.loads(log.splitlines()[-1])["estimated_mix"]) for log in (before, after)}) == 1


@pytest.mark.parametrize(("name", "other"), [("v1-tune", "v1-acr"), ("v1-acr", "v1-quota-main")])
def test_another_runs_checkpoint_is_refused(name, other, tmp_path):
    shutil.copy(UNFINISHED / other / "checkpoint.pt", shutil.copytree(UNFINISHED / name, tmp_path / "run"))
    with pytest.raises(tailwise.UserError, match="does not fit this run"):
        resume(name, tmp_path)
    assert (tmp_path / "run" / "checkpoint.pt").exists()
