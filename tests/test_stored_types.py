"""Kept values stay what they are, whatever the types of an input's parts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from events import ntuple, write

import hepnn
from hepnn.core.columns import Lists, Numbers
from hepnn.writers.ntuples import write_tree

LARGE = 2**60 + 1


def kept(files, keep=("*",)):
    workflow = {"samples": {"s": files}, "inputs": ["x"], "targets": {"t": "x"}, "keep": [*keep]}
    hepnn.write_features(workflow, "out", overwrite=True)
    return ntuple(next(Path("out/s").glob("*.root"))).k.tolist()


def folder(*parts):
    Path("p").mkdir()
    for number, values in enumerate(parts):
        pd.DataFrame({"x": 1.0 + number, "k": values}).to_parquet(f"p/{number}.parquet")
    return "p"


@pytest.mark.parametrize(
    ("first", "later"), [(np.int8(100), 300), (np.float32(1.5), 1e-60), (True, 7), (1, 0.5)]
)
def test_parts_get_a_common_type(first, later, monkeypatch):
    monkeypatch.setattr("hepnn.readers.base.CHUNK_ENTRIES", 1)
    parts = np.array([first]), np.array([later])
    write(
        "a.root", {"x": [1.0], "k": parts[0]}, "DF_1/t", **{"DF_2/t": {"x": [2.0], "k": parts[1]}}
    )
    assert kept(folder(*parts), ["k"]) == kept("a.root:DF_*/t") == [first, later]


@pytest.mark.parametrize("parts", [([LARGE], [0.5]), ([1], ["a"])])
def test_parts_without_a_common_type_are_refused(parts):
    with pytest.raises(hepnn.HepnnError, match="no type holds them all"):
        kept(folder(*parts), ["k"])


@pytest.mark.parametrize(
    ("first", "later"),
    [(np.int8(1), 300), (np.float32(1), 0.1), (np.uint64(1), -1), (0.5, LARGE), (1, np.nan)],
)
def test_the_writer_never_casts_with_loss(first, later):
    for wrap in (Numbers, lambda values: Lists(np.arange(2), Numbers(values))):
        blocks = [{"k": wrap(np.array([value]))} for value in (first, later)]
        with pytest.raises(hepnn.HepnnError, match="can't hold its later values"):
            write_tree(Path("a.root"), "hepnn", "a", blocks)


def test_missing_text():
    folder(["a", None], [None])
    assert hepnn.read("p").k.tolist() == ["a", None, None]
    assert kept("p") == kept("p", ["k"]) == ["a", "", ""]


def test_large_integers_beside_missing_ones():
    folder(pd.array([LARGE, None], "Int64"), pd.array([None], "Int64"))
    assert hepnn.read("p").k.tolist() == [LARGE, None, None]
    with pytest.raises(hepnn.HepnnError, match="would round"):
        kept("p")
    with pytest.raises(hepnn.HepnnError, match="would round"):
        hepnn.read("p/*.parquet")
