import csv
import json

import pytest

from tailwise.bench.results import find_results
from tailwise.bench.table import View, narrowed, render
from tailwise.core.errors import UserError

CELL = "cifar100-n50-m400-r10-reversed"


def write_run(
    root, seed, top1, *, method="acr", protocol="One", finished=True, error=None, rate=0.03, data="a", **more
):
    folder = root / protocol / f"{method}-{seed}"
    folder.mkdir(parents=True)
    about = {"protocol": protocol, "mode": "scratch", "cell": CELL, "method": method, "seed": seed}
    record = {
        "version": 1,
        "bench": about | {"recipe": "ACR", "model": "wrn-28-2"},
        "settings": {"train.rate": rate, "engine.compile": f"differs freely {seed}"},
        "data": {"data": data},
        "environment": {"device": "cpu"},
        "finished": finished,
    }
    (folder / "run.json").write_text(json.dumps(record | more))
    entries = [{"final_top1": v / 100, "final_recall": v / 200, "standard_top1": 0.07} for v in top1]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in [*entries, {"loss": 1}]))
    if error:
        (folder / "failure.json").write_text(json.dumps({"error": error}))


@pytest.fixture
def runs(tmp_path):
    write_run(tmp_path, 0, [70, *[40] * 19, 60])  # final 60, last twenty 41, best 70
    write_run(tmp_path, 1, [10, *[44] * 19, 64])  # 64, 45, 64
    write_run(tmp_path, 2, [99], finished=False, error="The loss stopped being finite.")
    write_run(tmp_path, 3, [99], finished=False)
    return tmp_path


def table(folder, form="markdown", **view):
    return render(find_results([folder]), form, View(**view))


def test_every_figure_under_its_name(runs):
    (row,) = csv.DictReader(table(runs, "csv").splitlines())
    expected = {"top1_final": 62, "top1_final_std": 8**0.5, "top1_last20": 43, "top1_best_on_test": 67}
    expected |= {"recall_final": 31, "runs": 2, "published": 57.0, "published_std": 0.46}
    assert {name: float(row[name]) for name in expected} == pytest.approx(expected, abs=1e-4)
    assert (row["seeds"], row["failed_seeds"], row["unfinished_seeds"]) == ("0 1", "2", "3")


def test_the_median_of_the_last_twenty(tmp_path):
    write_run(tmp_path, 0, [99] * 5 + [10] * 9 + [50, 60] + [70] * 9)
    (row,) = csv.DictReader(table(tmp_path, "csv").splitlines())
    assert (float(row["top1_median20"]), float(row["top1_last20"])) == pytest.approx((55, 41.5))
    assert "| acr | 55.0 [" in table(tmp_path, rule="median20")


def test_each_row_of_a_csv_has_its_own_notes(runs):
    write_run(runs, 0, [50], method="fixmatch")
    fixmatch, acr = (row["notes"] for row in csv.DictReader(table(runs, "csv").splitlines()))
    for note in ("From WRN-28-8", "seed 2 failed: The loss"):
        assert (note in acr, note in fixmatch) == (True, False)


def test_precisions_never_share_a_table(tmp_path):
    write_run(tmp_path, 0, [50], precisions=["float32"])
    write_run(tmp_path, 1, [60])  # of 0.1.0
    assert "| acr | 55.0 ± 7.1 [" in table(tmp_path, rule="final")
    assert "cpu in an unrecorded precision, cpu in float32" in table(tmp_path)
    write_run(tmp_path / "gpu", 0, [70], precisions=["bfloat16"])
    scores = {title: [run.score() for run in runs] for title, runs in find_results([tmp_path]).items()}
    assert scores == {"One; in float32": [50], "One; in an unrecorded precision": [60], "One; in bfloat16": [70]}


def test_a_run_from_before_a_setting_joins_those_that_kept_its_value(tmp_path):
    write_run(tmp_path, 0, [50])
    write_run(tmp_path, 1, [60], settings={"train.rate": 0.03, "augment.padding": "reflect", "acr.new": 1})
    assert len(find_results([tmp_path])["One"]) == 2
    write_run(tmp_path, 2, [60], settings={"train.rate": 0.03, "augment.padding": "zeros"})
    with pytest.raises(UserError, match="padding differs"):
        table(tmp_path)


def test_markdown(runs):
    text = table(runs)
    assert (
        "| 2 of 4 | 62.0 ± 2.8 | 43.0 ± 2.8 | 67.0 ± 4.2 | 31.0 ± 1.4 | 21.5 ± 1.4 | 33.5 ± 2.1 | 57.0 ± 0.5† |" in text
    )
    assert "seed 2 failed: The loss stopped being finite." in text
    assert "seed 3 is unfinished" in text
    assert "† From WRN-28-8" in text


def test_grid(runs):
    assert "| acr | 67.0 ± 4.2 (2 of 4 runs) [57.0†] |" in table(runs, rule="best")
    assert "best on test (optimistic)" in table(runs, rule="best")
    assert "| acr | 7.0 ± 0.0 (2 of 4 runs) |" in table(runs, rule="final", head="standard", published=False)


def test_latex_and_markdown_keep_names_as_text(tmp_path):
    write_run(tmp_path, 0, [50], method="my_method a.b=5%&{x}")
    assert r"my\_method a.b=5\%\&\{x\} & 50.0 \\" in table(tmp_path, "latex", rule="final")


def test_protocols_never_share_a_table(tmp_path):
    write_run(tmp_path, 0, [50])
    write_run(tmp_path, 1, [70], protocol="Two")
    first, second = table(tmp_path, rule="final").split("**Two**")
    assert ("| acr | 50.0 [" in first, "| acr | 70.0 [" in second) == (True, True)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"rate": 0.1}, r"train\.rate differs: 0\.03 in .* 0\.1 in"),
        ({"data": "b", "method": "fixmatch"}, "data differs"),
    ],
)
def test_hidden_differences_are_refused(tmp_path, other, message):
    write_run(tmp_path, 0, [50])
    write_run(tmp_path, 1, [70], **other)
    with pytest.raises(UserError, match=message):
        table(tmp_path)


def test_a_run_never_counts_twice(tmp_path):
    write_run(tmp_path / "a", 0, [50])
    assert len(find_results([tmp_path, tmp_path / "a"])["One"]) == 1
    write_run(tmp_path / "copy", 0, [50])
    with pytest.raises(UserError, match="count twice"):
        table(tmp_path)


def test_no_runs(tmp_path):
    with pytest.raises(UserError, match="no runs"):
        table(tmp_path / "absent")


def test_narrowing(tmp_path):
    for method in ("acr", "acr acr.tau=1", "fixmatch+daso", "from-a-plugin", "acr-no-adaptive-la"):
        write_run(tmp_path, 0, [50], method=method)

    def kept(cells, methods):
        return sorted(run.method for run in narrowed(find_results([tmp_path]), cells, methods)["One"])

    assert kept(["table3"], ["acr"]) == ["acr", "acr acr.tau=1"]
    assert kept([], ["daso,from-a-plugin", "ablations"]) == ["acr-no-adaptive-la", "fixmatch+daso", "from-a-plugin"]
    with pytest.raises(UserError, match="no runs"):
        kept(["table1"], [])
