"""Time every command and Python entry point, on a small and a ten times larger input, beside a baseline.

python benchmarks/commands.py [--only WORD ...] [--work FOLDER]

It needs no network and no data, and takes about 20 minutes on two cores. Each timing is a process of its own. A command
is timed whole; a Python call after the imports and `load`. Memory comes from `wait4`, which Windows lacks.
"""

import argparse
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
BACKBONE = "--model backbone --img-size 168"
KEYWORDS = "mode='probe', model='backbone', img_size=168"
PYTHON = """
import sys, time, numpy, tailwise
{before}
start = time.perf_counter()
{call}
open("seconds", "w").write(str(time.perf_counter() - start))
"""
LOADED = "model = tailwise.load('run')"
IMPORTED = "import tailwise.api.dispatch, tailwise.encoders.backbones"


class Case(NamedTuple):
    """{n} stands for the size. Only a `cached` case finds its images' embeddings in the cache."""

    title: str
    command: str | None
    call: str | None = None
    baseline: str | None = None  # a function of peers.py, and its arguments
    sizes: tuple[int, ...] = (1,)
    before: str = LOADED
    cached: bool = False


NEW, KNOWN = (60, 600), (4000, 40_000)
FILES = "read_files known{n}"
CASES = (
    Case("--help", "--help", baseline="nothing"),
    Case("usage error", "fit missing --out out", baseline="nothing"),
    Case("methods", "methods", baseline="import_torch"),
    Case("load", None, LOADED, "import_torch", before=""),
    Case("predict, one image", "predict run one.jpg --out out.csv", "model.predict('one.jpg')", "import_torch"),
    Case(
        "predict, new images",
        "predict run new{n} --out out.csv",
        "model.predict('new{n}')",
        "timm_script new{n}",
        NEW,
    ),
    Case(
        "fit, new images",
        f"fit new{{n}}/labeled --unlabeled new{{n}}/pool --out out --mode probe {BACKBONE}",
        f"tailwise.fit('new{{n}}/labeled', 'new{{n}}/pool', out='out', {KEYWORDS})",
        "timm_script new{n}",
        NEW,
        IMPORTED,
    ),
    Case(
        "check",
        "check labeled --unlabeled known{n}",
        "tailwise.check('labeled', 'known{n}')",
        "decode_files labeled known{n}",
        KNOWN,
        "tailwise.check",
    ),
    Case(
        "fit, cached",
        f"fit labeled --unlabeled known{{n}} --out out --mode probe {BACKBONE} --set probe.pool={{n}}",
        f"tailwise.fit('labeled', 'known{{n}}', out='out', {KEYWORDS}, set=['probe.pool={{n}}'])",
        "self_training {n}",
        KNOWN,
        IMPORTED,
        cached=True,
    ),
    *(
        Case(f"{verb}, cached", f"{verb} run known{{n}} {out}", f"model.{call}", FILES, KNOWN, cached=True)
        for verb, out, call in (
            ("eval", "", "evaluate('known{n}')"),
            ("predict", "--out out.csv", "predict_proba('known{n}')"),
            ("count", "--out out.csv", "count('known{n}')"),
            ("suggest", "--out out.csv", "suggest('known{n}')"),
            ("audit", "--out out.csv", "audit('known{n}')"),
        )
    ),
    *(
        Case(
            f"{verb} {options.split()[0]}, cached",
            f"{verb} run known{{n}} --out out.csv {options}",
            f"model.{call}('known{{n}}', out='out.csv', {keywords})",
            FILES,
            KNOWN,
            cached=True,
        )
        for verb, options, call, keywords in (
            ("count", "--audit audit{n}.csv", "count", "audit='audit{n}.csv'"),
            ("count", "--by folder", "count", "by='folder'"),
            ("predict", "--prior pool", "predict_to_csv", "prior='pool'"),
            ("predict", "--precision 0.95", "predict_to_csv", "precision=0.95"),
            ("predict", "--sort-into out", "predict_to_csv", "sort_into='out'"),
        )
    ),
    Case(
        "suggest with no run, cached",
        f"suggest known{{n}} --out out.csv {BACKBONE}",
        "tailwise.suggest('known{n}', model='backbone', img_size=168)",
        FILES,
        KNOWN,
        IMPORTED,
        cached=True,
    ),
    Case("predict_to_csv, cached", None, "model.predict_to_csv('known{n}', 'out.csv')", FILES, KNOWN, cached=True),
    Case(
        "TailwiseClassifier",
        None,
        "tailwise.TailwiseClassifier().fit(X, y).predict(X)",
        "self_training {n}",
        KNOWN,
        "X, y = numpy.load('known{n}.npz').values(); tailwise.TailwiseClassifier",
    ),
    Case(
        "fit --mode scratch, steps",
        "fit new600/labeled --unlabeled new600/pool --out out --mode scratch --steps {n} --set quota.least_steps=0",
        baseline="scratch_at_peak {n}",
        sizes=(15, 150),
    ),
    Case(
        "fit --mode tune, steps",
        f"fit new60/labeled --unlabeled new60/pool --out out --mode tune --method la --steps {{n}} {BACKBONE}",
        baseline="tuning_at_peak {n}",
        sizes=(2, 20),
    ),
    Case("report", "report run", "model.report()", "nothing"),
    Case("export", "export run --out out.onnx", "model.export('out.onnx')", "timm_export"),
    Case("demo", "demo"),
    Case("bench list", "bench list", baseline="nothing"),
    Case(
        "bench run, seeds",
        f"bench run set-n20-m20-r4-reversed --data known4000 --mode probe {BACKBONE} --seeds 1-{{n}} --out runs{{n}}",
        sizes=(1, 10),
        cached=True,
    ),
    Case("bench table, runs", "bench table runs{n}", baseline="nothing", sizes=(1, 10)),
    Case("bench figures, runs", "bench figures runs{n} --out out", sizes=(1, 10)),
)


def measure(arguments, cached=False, status=0):
    """The seconds and the peak GiB of one Python process."""
    for leftover in ("out", "cold"):
        shutil.rmtree(leftover, ignore_errors=True)
    for leftover in ("seconds", "out.csv"):
        Path(leftover).unlink(missing_ok=True)
    environment = os.environ | {"TAILWISE_CACHE": "warm" if cached else "cold", "HF_HUB_OFFLINE": "1"}
    with Path("log").open("w") as log:
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *arguments], env=environment, stdout=log, stderr=log)
        _, ended, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if os.waitstatus_to_exitcode(ended) != status:
        sys.exit(f"{' '.join(arguments)} failed:\n{Path('log').read_text()}")
    own = Path("seconds").exists() and float(Path("seconds").read_text())
    return own or seconds, usage.ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)


@functools.cache
def baseline(line):
    return measure([str(HERE / "peers.py"), *line.split()])[0]


def row(case, n):
    command = call = base = None
    if case.command:
        arguments = ["-m", "tailwise", *case.command.format(n=n).split()]
        command = measure(arguments, case.cached, 2 if case.title == "usage error" else 0)
    if case.call:
        call = measure(["-c", PYTHON.format(before=case.before, call=case.call).format(n=n)], case.cached)
    if case.baseline:
        base = baseline(case.baseline.format(n=n))
    cells = [case.title, f"{n:,}" if len(case.sizes) > 1 else ""]
    cells += [f"{timing[0]:.2f}" if timing else "" for timing in (command, call)]
    cells.append(f"{max(timing[1] for timing in (command, call) if timing):.2f}")
    cells += [f"{case.baseline.split()[0]} {base:.2f}", f"{(command or call)[0] / base:.2f}"] if base else ["", ""]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[""], help="the rows whose titles hold one of these")
    parser.add_argument("--work", type=Path, help="keeps the inputs for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        (work := options.work or Path(temporary)).mkdir(exist_ok=True)
        os.chdir(work)
        if not Path("run").exists():  # in another process, as a child starts with its parent's peak memory
            measure([str(HERE / "command_inputs.py"), *map(str, NEW + KNOWN)], cached=True)
        print("| What | Size | Command, s | Python, s | GiB | Baseline, s | Ratio |\n|---|---|---|---|---|---|---|")
        for case in CASES:
            for n in case.sizes if any(word in case.title for word in options.only) else ():
                if "bench run" in case.title:
                    shutil.rmtree(f"runs{n}", ignore_errors=True)
                print(row(case, n), flush=True)
        os.chdir(HERE)


if __name__ == "__main__":
    main()
