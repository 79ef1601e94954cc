"""AutoGluon's image predictor for a given time. Run it with the Python of an environment that has autogluon.multimodal.

python benchmarks/autogluon_script.py TASK SECONDS    # prints the balanced accuracy on TASK/test
"""

import sys
import tempfile
from pathlib import Path

import pandas
from autogluon.multimodal import MultiModalPredictor
from sklearn.metrics import balanced_accuracy_score


def table(folder: Path) -> pandas.DataFrame:
    return pandas.DataFrame([{"image": str(path), "label": f"class {path.parent.name}"} for path in folder.glob("*/*")])


def main(task: Path, seconds: float) -> float:
    labeled, test = table(task / "labeled"), table(task / "test")
    with tempfile.TemporaryDirectory() as folder:
        # The default preset's network is meant for a GPU.
        predictor = MultiModalPredictor("label", presets="medium_quality", path=f"{folder}/model", verbosity=0)
        predictor.fit(labeled, time_limit=int(seconds))
        return balanced_accuracy_score(test["label"], predictor.predict(test[["image"]]))


if __name__ == "__main__":
    print(main(Path(sys.argv[1]), float(sys.argv[2])))
