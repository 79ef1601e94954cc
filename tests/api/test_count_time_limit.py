import itertools
import time

import numpy as np
import pandas
import pytest
from pictures import colour_folders
from tiny_backbone import tiny_backbone

import tailwise
from tailwise.core.errors import UserError
from tailwise.predictors.base import Predictor, Scores

POOL = {"blue": 240, "green": 40, "red": 120}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    root = tmp_path_factory.mktemp("count")
    labeled = colour_folders(root / "labeled", dict.fromkeys(POOL, 30))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TAILWISE_CACHE", str(root / "cache"))
        model = tailwise.fit(labeled, out=root / "run", mode="probe", model=tiny_backbone(root / "vit"), img_size=28)
    return model, colour_folders(root / "pool", POOL, seed=1)


@pytest.fixture
def slow(monkeypatch):
    """Each image takes a minute, by the clock."""
    scores, clock, minutes = Predictor.scores, time.monotonic, itertools.count(1)

    def one_by_one(predictor, catalog, sample=0):
        for batch in scores(predictor, catalog, sample):
            for row in range(len(batch.rows)):
                late = 60 * next(minutes)
                monkeypatch.setattr(time, "monotonic", lambda late=late: clock() + late)
                yield Scores(*(part[row : row + 1] for part in batch))

    monkeypatch.setattr(Predictor, "scores", one_by_one)


def test_a_sample_counts_the_whole_set_with_wider_intervals(job, slow):
    model, pool = job
    sampled, whole = model.count(pool, time_limit="100m"), model.count(pool, time_limit="100h")
    assert 80 < sampled["predicted"].sum() < 100 < whole["predicted"].sum()
    assert sampled["count"].sum() == pytest.approx(400, abs=0.1)
    truth = np.array(list(POOL.values()))
    assert np.all((sampled["count_low"] <= truth) & (truth <= sampled["count_high"]))
    assert np.all(sampled["high"] - sampled["low"] > 1.5 * (whole["high"] - whole["low"]))


def test_every_part_gets_its_turn(job, slow):
    model, pool = job
    parts = model.count(pool, by="folder", time_limit="50m").groupby("folder")[["count", "predicted"]].sum()
    assert parts["count"].round().to_dict() == POOL
    assert np.ptp(parts["predicted"]) <= 1


def test_bursts_are_drawn_whole(job, slow):
    model, pool = job
    table = pandas.DataFrame({"path": sorted(map(str, pool.glob("*/*"))), "burst": np.arange(400) // 4})
    counts = model.count(table, unit="burst", time_limit="100m")
    assert (counts["predicted"].sum(), counts["count"].sum()) == pytest.approx((22, 100), abs=1)


def test_an_audit_needs_all_the_images(job):
    with pytest.raises(UserError, match="leave --time-limit out"):
        job[0].count(job[1], audit="audit.csv", time_limit="1m")
