import json
import os
import signal
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import assaykit
from assaykit import InputError, notices
from assaykit.io import runs, saved
from assaykit.io.cache import cached
from assaykit.io.matrix import as_matrix
from assaykit.io.provenance import history, read_provenance
from assaykit.io.runs import open_run
from assaykit.io.writer import write_matrix


def write(out, name="a.txt", text="first", size=1, inputs=(), **options):
    with open_run("test", inputs=inputs, parameters={"size": size}, out=out, **options) as run:
        run.write_text(name, text)
        notices.dropped("things", 2)
    return run


def visible(folder):
    return sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))


def test_a_run_records_itself_and_its_ancestors(tmp_path):
    write(tmp_path / "one", seed=3)
    write(tmp_path / "two", size=2, inputs=[tmp_path / "one/a.txt"])
    later, earlier = history(read_provenance(tmp_path / "two/a.txt"))
    assert (later["parameters"], earlier["seed"], later["dropped"]) == (
        {"size": 2},
        3,
        {"things": 2},
    )
    assert later["warnings"] == ["Left out things: 2."]
    assert sorted(path.name for path in (tmp_path / "two").iterdir()) == ["a.txt", "run.json"]


def test_overwriting_replaces_only_our_files(tmp_path):
    write(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        write(tmp_path)
    with pytest.raises(InputError, match="not written by assaykit"):
        write(tmp_path, "notes.txt", overwrite=True)
    with pytest.raises(InputError, match="is an input"):
        write(tmp_path, inputs=[tmp_path / "a.txt"], overwrite=True)
    write(tmp_path, "b.txt", overwrite=True)
    assert visible(tmp_path) == ["b.txt", "notes.txt", "run.json"]
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_a_users_file_in_one_of_our_folders_survives(tmp_path):
    write(tmp_path, "parts/a.txt")
    (tmp_path / "parts/notes.txt").write_text("mine")
    write(tmp_path, "parts/b.txt", overwrite=True)
    assert visible(tmp_path / "parts") == ["b.txt", "notes.txt"]


def test_a_killed_run_harms_nothing_and_is_resumed(tmp_path):
    write(tmp_path)
    script = (
        "import os, sys; from assaykit.io.runs import open_run\n"
        "with open_run('test', parameters={'size': 2}, out=sys.argv[1], overwrite=True) as run:\n"
        "    run.write_text('a.txt', 'second'); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -signal.SIGKILL
    assert (
        visible(tmp_path) == ["a.txt", "run.json"] and (tmp_path / "a.txt").read_text() == "first"
    )
    with pytest.raises(InputError, match="--overwrite"):
        write(tmp_path, size=3)
    with open_run("test", parameters={"size": 2}, out=tmp_path) as run:
        assert run.earlier("a.txt").read_text() == "second"
    assert (tmp_path / "a.txt").read_text() == "second"


def test_a_run_stopped_while_publishing_is_completed_by_the_next(tmp_path, monkeypatch):
    replace = Path.replace

    def stop_at_the_record(path, target):
        if target == tmp_path / "run.json":
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stop_at_the_record)
        write(tmp_path)
    with pytest.raises(InputError, match="results of an earlier run"):
        write(tmp_path, size=2)
    assert visible(tmp_path) == ["a.txt", "run.json"]


def test_bad_input_leaves_no_folder(tmp_path):
    with pytest.raises(InputError), open_run("test", parameters={}, out=tmp_path / "out"):
        raise InputError
    assert not list(tmp_path.iterdir())


def test_two_runs_cannot_share_a_folder(tmp_path):
    with open_run("test", parameters={}, out=tmp_path), ThreadPoolExecutor() as pool:
        with pytest.raises(InputError, match="Another run"):
            pool.submit(write, tmp_path, overwrite=True).result()
        assert (tmp_path / runs.STAGING).exists()


def test_a_later_command_adds_to_a_folder(tmp_path):
    write(tmp_path)
    for _ in range(2):
        write(tmp_path, "b.txt", manifest="later.json")
    assert write(tmp_path, repeatable=True).repeats_finished_run
    assert visible(tmp_path) == ["a.txt", "b.txt", "later.json", "run.json"]
    write(tmp_path, size=2, overwrite=True)
    assert visible(tmp_path) == ["a.txt", "run.json"]


def test_runs_that_share_the_cache_build_an_entry_once():
    builds = []

    def build(path):
        builds.append(path.write_text("whole"))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: cached("entry", build).read_text(), range(8))) == {"whole"}
    assert len(builds) == 1


def test_saved_models(tmp_path):
    path = tmp_path / "model"
    saved.save_model(path, "toy", arrays={"w": np.arange(500.0)}, settings={"names": ["a"]})
    model = saved.read_model(path)
    assert model.arrays["w"].tolist() == list(range(500)) and model.settings == {"names": ["a"]}
    with pytest.raises(InputError, match="unknown kind"):
        assaykit.load(path)
    whole = path.read_bytes()
    for damaged in (whole[:-40], whole[:900] + b"x" + whole[901:], b"text"):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            assaykit.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps({"format": 99, "assaykit": "9.0"}))
    with pytest.raises(InputError, match="Upgrade"):
        assaykit.load(path)


@pytest.mark.parametrize("resumable", [True, False])
def test_no_work_outlives_a_change_that_keeps_size_and_time(tmp_path, monkeypatch, resumable):
    monkeypatch.setattr("assaykit.io.runs.LARGEST_QUICK_HASH", 0)
    path, record = tmp_path / "in.h5ad", {"assaykit": "0", "command": "x", "fingerprint": "abc"}
    options = {"out": tmp_path / "out", "overwrite": resumable, "resumable": resumable}
    for value in (1.0, 2.0):
        write_matrix(as_matrix([[value]]), path, provenance=record)
        os.utime(path, ns=(0, 0))
        with (
            pytest.raises(KeyboardInterrupt),
            open_run("y", inputs=[path], parameters={}, **options) as run,
        ):
            assert bool(run.record["inputs"][0]["sha256"]) == resumable
            assert run.earlier("part.txt") is None
            run.write_text("part.txt", "half")
            raise KeyboardInterrupt
