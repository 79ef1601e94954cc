import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
import torch
from blobs import held_out
from pictures import noisy

from tailwise.core.run_files import read_history
from tailwise.data.catalog import Catalog
from tailwise.data.dataset import Dataset
from tailwise.data.decoding import EMPTY
from tailwise.learners.assessment import assess
from tailwise.learners.base import Candidate, Data
from tailwise.learners.probe.heads import Head
from tailwise.learners.selection import select_candidate
from tailwise.predictors.network import NetworkPredictor
from tailwise.report.compose import compose_report
from tailwise.report.curves import curves_of
from tailwise.report.page import percent
from tailwise.stats.bursts import Bursts

MARKUP = '"><script>alert(1)</script><img src=x> & {{ 7 * 7 }}'
SECTIONS = "verdict recall mix confusions suspects suggestions curves previews skipped about"
FRAME = """<iframe src="report.html" style="width:WIDTHpx"></iframe><pre></pre><script>onload = () => {
  const page = frames[0].document, height = page.documentElement.scrollHeight;
  page.querySelectorAll("details").forEach(part => part.open = true);
  document.querySelector("pre").textContent = JSON.stringify({
    height, overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth, scripts: page.scripts.length,
    images: [...page.images].map(image => image.naturalWidth), text: page.body.innerText,
    sections: [...page.querySelectorAll("section")].map(part => part.id).join(" "),
    recalls: page.querySelectorAll("#recall .plot").length, shares: page.querySelectorAll("#mix .plot").length})
}</script>"""


def write_run(run, classes, each):
    """Features point at their class, and row 0 has the wrong label."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(classes, 48))
    names = [MARKUP, *(f"class_{index}_{'long' * 15 * (index == 1)}" for index in range(1, classes))]
    labels = np.arange(classes).repeat(each)
    truth = np.r_[1, labels[1:], random.integers(0, classes, 600)]
    features = (centres[truth] + random.normal(size=(len(truth), 48))).astype("f")
    head, size = Head((centres / 4).astype("f"), np.zeros(classes, "f")), len(labels)
    images = Catalog.from_memory([noisy(row, shape=(4, 4)) for row in range(len(truth))])
    images.labels[:size] = [names[label] for label in labels]
    images.names = [f"{MARKUP}\udcff{row}.png" for row in range(len(truth))]
    skipped = [(f"{MARKUP}{row}", "unreadable: cut short") for row in range(classes)]
    dataset = Dataset(names, images.take(range(size)), labels, images.take(range(size, len(truth))), skipped=skipped)
    predictions = held_out(head.logits(features[:size]), labels)
    candidate = Candidate(
        method=MARKUP,
        head=head,
        held_out=predictions,
        features=lambda: Data(features, predictions.labels, dataset=dataset, pool_rows=np.arange(600)),
        predictor=NetworkPredictor(names, head.layer(), "", 8, EMPTY, torch.device("cpu")),
        previews={"weak": np.zeros((3, 8, 8, 3), np.uint8)},
    )
    (run / "metrics.jsonl").write_text("".join(f'{{"step": {step}, "loss": {1 / step}}}\n' for step in range(1, 999)))
    compose_report(
        run,
        select_candidate([candidate], Bursts(np.zeros(0)), cross_validated=True),
        assess(candidate),
        {"method": MARKUP},
    )


def browse(run, width):
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    (run / "frame.html").write_text(FRAME.replace("WIDTH", str(width)))
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *flags.split(), f"--user-data-dir={run / 'profile'}", (run / "frame.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=180, encoding="utf-8").stdout
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom, re.DOTALL)[1]))


@pytest.mark.parametrize(("classes", "each", "width"), [(2, 20, 420), (1000, 3, 1100)])
def test_the_report_is_whole_small_and_readable_in_a_browser(tmp_path, classes, each, width):
    write_run(tmp_path, classes, each)
    source = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert len(source) < 2_000_000
    assert "<script" not in source and not re.search(r'<[^>]*(src|href)="(?!data:)|url\(', source)
    assert "class_1_" in (tmp_path / "suspect_labels.csv").read_text().splitlines()[1]
    page = browse(tmp_path, width)
    assert page["sections"] == SECTIONS
    assert (page["recalls"], page["shares"], page["scripts"], page["overflow"]) == (classes, classes, 0, 0)
    assert page["height"] < 7000
    assert len(page["images"]) > 20 and set(page["images"]) == {96}
    assert f"labeled {MARKUP}, looks like class_1_" in page["text"]


def test_curves_skip_what_cannot_be_drawn(tmp_path):
    lines = [
        '{"step": 1, "loss": 4, "mix": [1], "tau": NaN}',
        '{"step": 2, "loss": 1}',
        '{"step": 5, "loss": 2}',
        '{"st',
    ]
    (tmp_path / "metrics.jsonl").write_text("\n".join(lines))
    [curve] = curves_of(read_history(tmp_path))
    assert (curve["name"], curve["points"], curve["last"]) == ("loss", "0.0,0.0 25.0,100.0 100.0,66.7", "2")


def test_percent():
    shares = [0, 0.00002, 0.0012, 0.034, 0.567, 0.998, 1]
    assert list(map(percent, shares)) == ["0%", "<0.01%", "0.12%", "3.4%", "57%", "99.8%", "100%"]
