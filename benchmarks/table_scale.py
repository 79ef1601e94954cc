"""Reading a table of images with --images, beside reading the same folder as class folders.

    python benchmarks/table_scale.py --rows 1000000

The table's paths are another computer's, bare names, or ids with no suffix, so every file must be searched for. Each
figure is the CPU time of a process of its own. A million 8 x 8 files need 4 GiB in the temporary folder. POSIX only.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

CLASSES, PER_FOLDER = 20, 1000
FORMS = {"foreign": "D:\\survey\\images\\{label}\\{card}\\{name}.ppm", "bare": "{name}.ppm", "ids": "{name}"}
LIST = "from tailwise.data.job import list_job; from tailwise.data.reading import with_options; "
STAGES = {
    "os.walk": "import os; sum(len(names) for _, _, names in os.walk('images'))",
    "list folder": LIST + "list_job('images')",
    **{f"list {form}": LIST + f"list_job(with_options('tables/{form}.csv', 'images'))" for form in FORMS},
    "check folder": "import tailwise; tailwise.check('images', columns='group=folder:2')",
    "check foreign": "import tailwise; tailwise.check('tables/foreign.csv', images='images')",
}


def write(root, rows):
    random = np.random.default_rng(0)
    (root / "tables").mkdir()
    tables = {form: ["file,species,camera"] for form in FORMS}
    for number in range(rows // PER_FOLDER):
        label, card = f"class {number % CLASSES}", f"card {number}"
        (folder := root / "images" / label / card).mkdir(parents=True)
        for frame, pixels in enumerate(random.integers(0, 256, (PER_FOLDER, 8, 8, 3), np.uint8)):
            name = f"IMG_{number * PER_FOLDER + frame:07}"
            (folder / f"{name}.ppm").write_bytes(b"P6 8 8 255\n" + pixels.tobytes())
            for form, pattern in FORMS.items():
                tables[form].append(f"{pattern.format(label=label, card=card, name=name)},{label},{card}")
    for form, lines in tables.items():
        (root / "tables" / f"{form}.csv").write_text("\n".join(lines))


def measure(root, code):
    tuned = "from tailwise.cli.process import tune_command_process as tune; tune(); "  # as the command does
    _, status, usage = os.wait4(subprocess.Popen([sys.executable, "-c", tuned + code], cwd=root).pid, 0)
    assert status == 0
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {"cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1), "peak_mib": round(peak)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000, help="a multiple of 1000")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=list(STAGES))
    parser.add_argument("--folder", type=Path, help="keeps the files between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        root = options.folder or Path(temporary)
        if not (root / "tables").exists():
            root.mkdir(exist_ok=True)
            write(root, options.rows)
        for stage in options.stages:
            print(json.dumps({"stage": stage, **measure(root, STAGES[stage])}), flush=True)


if __name__ == "__main__":
    main()
