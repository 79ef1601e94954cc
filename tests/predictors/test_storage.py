import json
from pathlib import Path

import numpy as np
import pytest
import torch
from pictures import COLOURS, noisy

from tailwise.data.listing import list_images
from tailwise.predictors.scoring import score_images
from tailwise.predictors.storage import KINDS, VERSION, load_predictor, save_predictor
from tailwise.runs.saved import open_run

SAVED = sorted(path.parent for path in Path(__file__).parents[1].glob("faults/saved/*/model.json"))
CPU = torch.device("cpu")


def test_each_kind_has_a_saved_run_in_the_current_format():
    descriptions = [json.loads((folder / "model.json").read_text()) for folder in SAVED]
    assert {each["kind"] for each in descriptions if each["version"] == VERSION} == KINDS.keys()


@pytest.mark.parametrize("folder", SAVED, ids=lambda folder: folder.name)
def test_a_predictor_is_saved_whole_with_its_temperature_and_detector(folder, tmp_path):
    predictor = open_run(folder, CPU).predictor
    predictor.temperature = 3.0
    save_predictor(predictor, tmp_path)
    loaded = load_predictor(tmp_path, CPU)
    assert (loaded.decoding, loaded.calibrated_on) == (predictor.decoding, predictor.calibrated_on)
    images = list_images([noisy(seed, colour) for seed, colour in enumerate(COLOURS.values())])
    before, after = (score_images(each, images, keep_logits=True, sample=len(images)) for each in (predictor, loaded))
    assert np.array_equal(after.logits, before.logits)
    assert (
        np.array_equal(after.summaries.outlier_scores, before.summaries.outlier_scores)
        and after.summaries.outlier_scores.any()
    )
