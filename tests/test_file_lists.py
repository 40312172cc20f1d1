"""Text files that list inputs, and a batch job that is killed."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from events import blob, cli, ntuple, two_blobs, value, write

import hepnn


def test_a_list_as_batch_users_write_it():
    for number, name in enumerate(["lists/beside", "data/a b", "data/c1", "data/c2", "far"]):
        write(f"{name}.root", {"x": [number]}, other={"x": [-number]})
    lines = ["\ufeff# job 7", "", "beside.root", "  data/a b.root  # redone", "data/c?.root:other"]
    Path("lists/job.txt").write_bytes(
        "\r\n".join([*lines, Path("far.root").resolve().as_uri()]).encode()
    )
    assert value("x", "lists/job.txt", tree="Events") == [0, 1, -2, -3, 4]


def test_mistakes_in_a_list():
    write("a.root", {"x": [1]})
    write("lists/a.root", {"x": [2]})
    Path("typo.txt").write_text("# first\nb.root\n")
    Path("lists/both.txt").write_text("a.root\n")
    with pytest.raises(hepnn.HepnnError, match=r"no file matches b\.root, on line 2"):
        hepnn.read("typo.txt")
    with pytest.raises(hepnn.HepnnError, match="both beside the list and in the working folder"):
        hepnn.read("lists/both.txt")


@pytest.mark.parametrize(
    "text",
    ["x\n1.5\n", "x,file.root\n1.5,2\n", "Events from a.root\nx,y\n1.5,2\n", "# a.root\nx\n1.5"],
)
def test_a_table_in_a_txt_file_is_no_list(text):
    Path("x").touch()
    Path("table.txt").write_text(text)
    assert value("x", "table.txt") == [1.5]


KILLED_IN_THE_SECOND_FILE = """
import os, signal
from hepnn.writers import ntuples

def seal(path, suffix, usual=ntuples.seal):
    if "n1.root" in str(path):
        os.kill(os.getpid(), signal.SIGKILL)
    usual(path, suffix)

ntuples.seal = seal
"""


@pytest.mark.usefixtures("no_report")
def test_predict_goes_on_after_sigkill():
    hepnn.train(two_blobs(train={"steps": 2}), "run")
    Path("job.txt").write_text("\n".join(write(f"n{k}.root", blob(seed=k)) for k in range(3)))
    Path("kill.py").write_text(KILLED_IN_THE_SECOND_FILE)
    command = ["predict", "run", "job.txt", "--output", "out"]
    killed = subprocess.run([sys.executable, "-m", "hepnn", *command, "--plugin", "kill.py"])
    assert killed.returncode == -signal.SIGKILL
    assert sorted(path.suffix for path in Path("out").iterdir()) == [".lock", ".partial", ".root"]
    finished = Path("out/n0.root").stat().st_ino
    assert cli(*command)[0] == 0
    assert sorted(path.name for path in Path("out").iterdir()) == ["n0.root", "n1.root", "n2.root"]
    assert Path("out/n0.root").stat().st_ino == finished
    expected = hepnn.load("run").predict("n1.root")["score"]
    assert np.allclose(ntuple("out/n1.root").score, expected)


@pytest.mark.parametrize("text", ["b.root c.root", "b.root,c.root", "b.root\nc.root\n"])
def test_a_list_that_is_not_read_as_one_is_refused(text):
    Path("list.csv").write_text(text)
    with pytest.raises(hepnn.HepnnError, match=r"names the input b\.root"):
        hepnn.read(Path("list.csv").resolve().as_uri())


@pytest.mark.usefixtures("no_report")
def test_a_table_without_rows_needs_its_columns():
    workflow = two_blobs(train={"steps": 2})
    hepnn.train(workflow, "run")
    Path("empty.csv").write_text("x,y,event\n")
    Path("words.txt").write_text("first second\n")
    assert list(hepnn.predict("run", "empty.csv", "out").values()) == [0]
    with pytest.raises(hepnn.HepnnError, match="no rows"):
        hepnn.predict("run", "words.txt", "out")
    workflow["samples"]["signal"] = {"files": ["s.root", "empty.csv"]}
    hepnn.check(workflow)
    workflow["samples"]["signal"] = {"files": ["s.root", "words.txt"]}
    with pytest.raises(hepnn.HepnnError, match="no rows"):
        hepnn.check(workflow)


def test_the_same_events_under_another_name_are_refused():
    events = {"x": [1.0]}
    Path("link.root").hardlink_to(write("a.root", events))
    write("d.root", events, "DF_1/t", **{"DF_2/t": events})
    Path("p").mkdir()
    pd.DataFrame(events).to_parquet("p/0.parquet")
    for files in (
        ["a.root", Path("a.root").resolve().as_uri()],
        ["a.root", "link.root"],
        ["d.root:DF_*/t", "d.root:DF_1/t"],
        ["p/0.parquet", "p"],
    ):
        with pytest.raises(hepnn.HepnnError, match="in the sample twice"):
            hepnn.check(
                {"samples": {"s": {"files": files}}, "inputs": ["x"], "targets": {"t": "x"}}
            )
        with pytest.raises(hepnn.HepnnError, match="twice"):
            hepnn.read(files)
