"""Real processes that are killed, run out of disk or run at once. Each must end with the unbroken run's bytes."""

import copy
import functools
import os
import shutil
import signal

import pytest
from kills import signal_at

from tailwise.sources.cache import FILE_NAME


@pytest.mark.parametrize("name", ["probe", "tune", "scratch", "predict"])
def test_a_kill_partway(job, name):
    seconds = 0.6 * job(name).seconds
    while (fault := job(name).kill_after(seconds)) is None:  # it was over first
        seconds /= 2
    assert fault == ""


@pytest.mark.parametrize(
    ("name", "event", "count"),
    [
        ("probe", "sqlite3.connect", 3),
        ("probe", "os.rename", 3),
        ("scratch", "os.rename", 6),
        ("predict", "os.rename", 2),
    ],
)
def test_a_kill_while_embedding_or_saving(job, name, event, count):
    assert job(name).kill_at(event, count) == ""


def test_ctrl_c_keeps_the_steps_so_far(job):
    scratch = copy.copy(job("scratch"))
    scratch.arguments = [*scratch.arguments, "--set", "trial.share=0"]  # a trial's log does not outlive the fit
    place = scratch.fresh()
    status, text = scratch.start(place, before=signal_at("os.rename", 6, signal.SIGINT)).wait()
    assert (status, "--resume" in text, "Traceback" in text) == (1, True, False)
    log = place / "out/metrics.jsonl"
    finished = log.read_text()
    status, text = scratch.start(place).wait()
    assert (status, "--resume" in text) == (2, True)
    assert scratch.finish(place) == ""
    assert finished
    assert log.read_text().startswith(finished)  # with their times, so not done again


@pytest.mark.parametrize(
    ("name", "limit"), [("probe", 40_000), ("scratch", 100), ("scratch", 200_000), ("predict", 1000)]
)
def test_a_full_disk(job, name, limit):
    """The system's limit on file size makes a write fail partway, as a full disk does."""
    resource = pytest.importorskip("resource", reason="Windows has no such limit")
    place = job(name).fresh()
    full = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (limit, limit))
    status, text = job(name).start(place, before=full).wait()
    assert (status, "disk is full" in text, "Traceback" in text) == (1, True, False), text
    assert job(name).finish(place) == ""


@pytest.mark.parametrize("damage", ["entries", "header", "end"])
def test_a_damaged_cache(job, damage):
    probe = job("probe")
    place = probe.fresh()
    shutil.copytree(probe.whole / "cache", place / "cache")
    data = bytearray((place / "cache" / FILE_NAME).read_bytes())
    if damage == "entries":
        data[-12_000::997] = bytes(len(data[-12_000::997]))
    damaged = {"entries": data, "header": bytes(100) + data[100:], "end": data[: len(data) // 2]}[damage]
    (place / "cache" / FILE_NAME).write_bytes(damaged)
    assert probe.finish(place) == ""


@pytest.mark.posix  # a signal that stops a process
@pytest.mark.parametrize(("name", "message"), [("scratch", "Another run"), ("predict", "Another job")])
def test_a_second_run_on_one_output_is_refused(job, name, message):
    place = job(name).fresh()
    first = job(name).start(place, before=signal_at("os.rename", 1, signal.SIGSTOP))
    try:
        while not list(place.rglob("*.partial")):  # it stops itself before renaming this file
            assert first.process.is_alive()
            first.process.join(0.01)
        status, text = job(name).start(place, *job(name).resume).wait()
    finally:
        while first.process.is_alive():
            os.kill(first.process.pid, signal.SIGCONT)
            first.process.join(0.2)
    assert (status, message in text) == (2, True), text
    assert (first.wait()[0], job(name).difference(place)) == (0, "")


def test_two_runs_share_a_cache(job):
    probe = job("probe")
    places = [probe.fresh(), probe.fresh()]
    commands = [probe.start(place, cache=places[0] / "cache") for place in places]
    for place, command in zip(places, commands, strict=True):
        status, text = command.wait()
        assert (status, "without the cache" in text, probe.difference(place)) == (0, False, ""), text
