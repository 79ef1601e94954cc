"""The command as a process of its own: what it imports decides how soon it answers."""

import os
import subprocess
import sys

import pytest
from pictures import colour_folders
from tiny_backbone import tiny_backbone

import tailwise


def imported_by(command, folder):
    arguments = [sys.executable, "-X", "importtime", "-m", "tailwise", *command.split()]
    done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True)
    modules = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in modules
    return done.returncode, modules


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("--help", 0),
        ("fit --help", 0),
        ("bench list", 0),
        ("fit missing --out run", 2),
        ("fit . --out run --mode prob", 2),
        ("fit . --out run --recipe quick", 2),
        ("fit . --out run --time-limit soon", 2),
        ("fit . --out run --config missing.toml", 2),
        ("predict missing . --out p.csv", 2),
        ("predict . . --out p.csv --prior flat", 2),
        ("eval . missing", 2),
    ],
)
def test_help_and_slips_do_not_wait_for_torch(command, status, tmp_path):
    found, modules = imported_by(command, tmp_path)
    assert (found, "torch" in modules) == (status, False)


def test_predicting_needs_no_heavy_library_but_torch(tmp_path):
    labeled = colour_folders(tmp_path / "labeled", {"blue": 6, "red": 6})
    tailwise.fit(labeled, out=tmp_path / "run", model=tiny_backbone(tmp_path / "model"), img_size=28)
    status, modules = imported_by("predict run labeled --out p.csv --device cpu", tmp_path)
    assert status == 0
    assert not modules & {"timm", "torchvision", "sympy", "scipy.special", "scipy.linalg", "pandas", "sklearn"}


def test_names_that_the_output_cannot_encode_are_escaped(tmp_path):
    colour_folders(tmp_path, {"blue": 2, "red": 2})
    (tmp_path / "red").rename(tmp_path / "赤")
    windows_pipe = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert b"\\u8d64" in subprocess.check_output(
        [sys.executable, "-m", "tailwise", "check", tmp_path], env=windows_pipe
    )


def test_help_names_an_options_value_in_plain_words():
    printed = subprocess.check_output([sys.executable, "-m", "tailwise", "bench", "run", "--help"], text=True)
    assert all(option in printed for option in ("--plugin PATH", "--steps N", "--set TEXT", "--config FILE.toml"))
    assert "<list" not in printed
