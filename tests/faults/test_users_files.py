"""No command costs a user a file, and no trouble with a file or a stream costs the command's work."""

import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from kills import Command, fit_options, signal_at, was_killed
from pictures import put

import tailwise as package
from tailwise.core.streams import forgiving

MINE = b"path,class\na.png,fox\n"
TABLES = ["predict", "count", "suggest"]


@pytest.fixture
def run(job, tmp_path):
    return shutil.copytree(job("probe").whole / "out", tmp_path / "run")


@pytest.fixture
def answer(tailwise, run, root):
    def answer(verb, *more, out="t.csv", status=0):
        return tailwise(verb, run, root / "pool", "--out", out, *more, status=status)

    return answer


def before_replacing(monkeypatch, action):
    """Calls `action` with the name of each file that is about to be replaced."""
    replace = Path.replace
    monkeypatch.setattr(Path, "replace", lambda self, target: (action(Path(target).name), replace(self, target))[1])


@pytest.mark.parametrize("verb", TABLES)
def test_only_an_unchanged_result_is_replaced(answer, tmp_path, verb):
    table = put(tmp_path / "t.csv", MINE)
    assert "--force" in answer(verb, status=2)
    assert table.read_bytes() == MINE
    assert not list(Path(os.environ["TAILWISE_CACHE"]).iterdir())  # no image was embedded
    answer(verb, "--force")
    shutil.rmtree(os.environ["TAILWISE_CACHE"])
    answer(verb)
    answer("count" if verb == "predict" else "predict", status=2)
    corrected = table.read_bytes().replace(b"red", b"fox")
    assert "was changed" in answer(verb, out=put(table, corrected), status=2)
    assert table.read_bytes() == corrected


@pytest.mark.parametrize("method", ["predict_to_csv", "count", "suggest", "export"])
def test_python_has_the_same_rule(run, root, tmp_path, method):
    if method == "export":
        pytest.importorskip("onnxscript")
    out = put(tmp_path / ("m.onnx" if method == "export" else "t.csv"), MINE)
    write, images = getattr(package.load(run), method), [root / "pool"] * (method != "export")
    with pytest.raises(package.UserError, match="force=True"):
        write(*images, out=out)
    assert out.read_bytes() == MINE
    write(*images, out=out, force=True)
    assert out.read_bytes() != MINE


def test_not_even_force_replaces_a_file_of_the_run(answer, run):
    for path in [*run.glob("[!.]*"), run / "checkpoint.pt"]:
        assert "run's own" in answer("count", "--force", out=path, status=2)


@pytest.mark.parametrize("verb", TABLES)
def test_an_edit_during_the_job_is_kept_and_so_is_the_result(answer, tmp_path, monkeypatch, verb):
    answer(verb)
    result, fsync = (tmp_path / "t.csv").read_bytes(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (put(tmp_path / "t.csv", MINE), fsync(file)))
    assert "t-2.csv" in answer(verb, status=2)
    assert ((tmp_path / "t.csv").read_bytes(), (tmp_path / "t-2.csv").read_bytes()) == (MINE, result)


@pytest.mark.parametrize("rename", [1, 2])
def test_a_kill_while_replacing_an_earlier_result(answer, run, root, tmp_path, rename):
    answer("suggest", "-n", 3)
    arguments = ["suggest", run, root / "pool", "-n", 5, "--out", tmp_path / "t.csv"]
    assert was_killed(Command(arguments, os.environ["TAILWISE_CACHE"], signal_at("os.rename", rename)).wait()[0])
    answer("suggest", "-n", 5)
    assert len((tmp_path / "t.csv").read_text().splitlines()) == 6


def test_an_edited_report_is_kept(tailwise, run):
    page = (run / "report.html").read_bytes()
    put(run / "report.html", page + b"my notes")
    assert "--force" in tailwise("report", run, status=2)
    tailwise("report", run, "--force")
    assert (run / "report.html").read_bytes() == page


def test_a_report_without_a_note_is_written_again_and_the_earlier_one_kept(tailwise, tmp_path):
    run = shutil.copytree(Path(__file__).parent / "saved/v1-scratch", tmp_path / "run")
    put(run / "report.html", b"an earlier page")
    for _ in range(2):
        tailwise("report", run)
    assert b"<html" in (run / "report.html").read_bytes()
    assert [path.read_bytes() for path in run.glob("report-*")] == [b"an earlier page"]


@pytest.mark.parametrize("resume", [[], ["--resume"]])
def test_someone_elses_run_json_does_not_make_a_run(fit, root, tmp_path, resume):
    theirs = {"run.json": json.dumps({"version": 1, "name": "theirs"}).encode(), "model.json": b"{}"}
    for name, content in theirs.items():
        put(tmp_path / "run" / name, content)
    assert "not the record of a tailwise run" in fit(root / "labeled", *resume, status=2)
    assert {path.name: path.read_bytes() for path in (tmp_path / "run").iterdir()} == theirs


def test_hidden_files_of_other_programs_are_left_alone(tailwise, fit, root, tmp_path):
    names = [".movie.mkv.partial", ".lock", ".p.csv.lock", ".p.csv.resume", ".p.csv.unfinished"]
    theirs = [put(tmp_path / "run" / name, MINE) for name in names]
    leftover = put(tmp_path / "run" / f".{'0f' * 16}.partial", b"")
    fit(root / "labeled")
    tailwise("predict", "run", root / "pool", "--out", "run/p.csv")
    assert [path.read_bytes() for path in theirs] == [MINE] * len(names)
    assert not leftover.exists()


@pytest.mark.posix  # a shell
def test_streams_that_nobody_reads(root, tmp_path):
    command = [sys.executable, "-m", "tailwise"]
    options = map(str, fit_options("probe", next(root.glob("*.safetensors"))))
    reader, writer = os.pipe()
    os.close(reader)
    fit = [*command, "fit", root / "labeled", *options, "--out", "run"]
    assert subprocess.run(fit, cwd=tmp_path, stdout=writer, stderr=writer).returncode == 0
    os.close(writer)
    predict = ["sh", "-c", '"$@" >&- 2>&-', "sh", *command, "predict", "run", root / "pool", "--out", "p.csv"]
    assert subprocess.run(predict, cwd=tmp_path).returncode == 0
    assert len((tmp_path / "p.csv").read_text().splitlines()) == 121


def test_windows_errors_for_a_closed_pipe_and_a_forbidden_name(tailwise, tmp_path, monkeypatch):
    def refuse(*names, **_):
        raise OSError(errno.EINVAL, "Invalid argument", *names[:1])

    with (tmp_path / "pipe").open("w", encoding="utf-8") as file:
        closed = Mock(write=lambda text: refuse(), fileno=file.fileno)
        assert forgiving(closed, BrokenPipeError).write("text") == 4
        with pytest.raises(OSError, match="No space"):
            forgiving(Mock(write=Mock(side_effect=OSError(errno.ENOSPC, "No space"))), BrokenPipeError).write("text")
    monkeypatch.setattr(Path, "read_bytes", refuse)
    assert "Invalid argument: a.toml" in tailwise("fit", "--config", put(Path("a.toml"), b""), status=2)


def test_python_needs_no_standard_error(run, root, monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert package.load(run).count(root / "pool")["predicted"].sum() == 120


def test_files_that_a_virus_scanner_holds_for_a_moment(fit, root, monkeypatch):
    scanned = set()

    def scan(name):
        if name not in scanned:
            scanned.add(name)
            raise PermissionError(13, "Access is denied", name)

    before_replacing(monkeypatch, scan)
    fit(root / "labeled")
    assert "model.safetensors" in scanned
    assert list(package.load("run").classes_) == ["blue", "green", "red"]


@pytest.mark.parametrize("verb", ["predict", "count"])
def test_a_table_that_is_open_in_excel(answer, tmp_path, monkeypatch, verb):
    def hold(name):
        if name == "t.csv":
            raise PermissionError(13, "Access is denied", name)

    answer(verb)
    with monkeypatch.context() as patch:
        before_replacing(patch, hold)
        patch.setattr("time.sleep", lambda _: None)
        message = answer(verb, status=2)
    assert "Excel" in message and "t-2.csv" in message
    assert (tmp_path / "t-2.csv").read_bytes() == (tmp_path / "t.csv").read_bytes()
    answer(verb)
