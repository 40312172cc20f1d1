"""Data sets as machine learning publishes them: HDF5, pandas, NumPy and folders of Parquet."""

import pickle
from pathlib import Path

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import pytest
from events import ntuple, value
from hypothesis import given
from hypothesis import strategies as st

import hepnn

pytestmark = pytest.mark.filterwarnings("ignore:serializing objects with pickle")


def frame(rows=50):
    random = np.random.default_rng(0)
    columns = {f"{c}_{i}": random.random(rows, "f4") for i in range(3) for c in ("E", "PX")}
    labels = {"ttv": np.zeros(rows, int), "is_signal_new": random.integers(0, 2, rows)}
    return pd.DataFrame(columns | labels | {"η": random.random(rows), "good": labels["ttv"] < 1})


def same(found, expected):
    return {n: found[n].tolist() for n in found.fields} == {n: list(expected[n]) for n in expected}


@pytest.mark.parametrize("layout", ["fixed", "table"])
@pytest.mark.parametrize("library", [None, "zlib", "blosc", "blosc:zstd", "blosc2", "bzip2"])
def test_pandas_hdf5(monkeypatch, layout, library):
    monkeypatch.setattr("hepnn.readers.base.CHUNK_ENTRIES", 170)
    table = frame(400)
    table.to_hdf("a.h5", key="table", format=layout, complib=library, complevel=library and 5)
    assert same(hepnn.read("a.h5"), table)


@pytest.mark.parametrize("layout", ["fixed", "table"])
@pytest.mark.parametrize("index", [["event"], ["run", "event"]])
def test_a_named_index_gives_columns(layout, index):
    table = frame().assign(run=7, event=np.arange(50)[::-1] * 3)
    table.set_index(index).to_hdf("a.h5", key="df", format=layout)
    assert same(hepnn.read("a.h5"), table)


def test_categories_text_and_several_frames():
    table = pd.DataFrame(
        {"pdg": pd.Categorical([13, 11, 13]), "x": [1.0, 2, 3], "tag": list("bμb")}
    )
    table.to_hdf("a.h5", key="first", format="table", data_columns=["x"])
    assert same(hepnn.read("a.h5"), table)
    table[["x"]][:0].to_hdf("a.h5", key="empty")
    (table[["x"]] * 2).to_hdf("a.h5", key="second")
    with pytest.raises(hepnn.HepnnError, match=r"several tables \(empty, first, second\)"):
        hepnn.read("a.h5")
    assert value("x", "a.h5:second") == [2, 4, 6]
    assert value("x", "a.h5", tree="*") == [1, 2, 3, 2, 4, 6]


class Trap:
    """Makes a folder when it is unpickled."""

    def __reduce__(self):
        return Path.mkdir, (Path("sprung").absolute(),)


@pytest.mark.filterwarnings("ignore::pandas.errors.PerformanceWarning")
def test_nothing_is_unpickled():
    objects = np.array([Trap()], object)
    np.savez("a.npz", x=[1.0], trap=objects)
    np.save("a.npy", objects)
    pd.DataFrame({"x": [1.0], "trap": objects}).to_hdf("fixed.h5", key="df")
    for name in ("attribute.h5", "names.h5"):
        pd.DataFrame({"x": [1.0]}).to_hdf(name, key="df", format="table")
    trap = np.bytes_(pickle.dumps(Trap(), 0))
    with h5py.File("attribute.h5", "a") as first, h5py.File("names.h5", "a") as second:
        first["df"].attrs["info"] = second["df/table"].attrs["values_block_0_kind"] = trap
    for name in ("a.npz", "fixed.h5", "attribute.h5"):
        assert value("x", name) == [1]
        assert "x" in str(hepnn.inspect(name))
    for name, branch in {"a.npz": "trap", "a.npy": "array", "fixed.h5": "trap"}.items():
        with pytest.raises(hepnn.HepnnError, match="pickled objects"):
            value(branch, name)
    with pytest.raises(hepnn.HepnnError, match="aren't plain strings"):
        value("x", "names.h5")
    assert not Path("sprung").exists()
    pickle.loads(bytes(trap))
    assert Path("sprung").exists()


@given(
    shape=st.lists(st.integers(1, 4), max_size=2),
    rows=st.integers(0, 30),
    kind=st.sampled_from(["<f4", ">f8", "i2", "?"]),
    order=st.sampled_from("CF"),
    save=st.sampled_from([np.save, np.savez, np.savez_compressed]),
)
def test_numpy_files_give_what_was_saved(monkeypatch, shape, rows, kind, order, save):
    monkeypatch.setattr("hepnn.readers.base.CHUNK_ENTRIES", 7)
    array = np.random.default_rng(0).integers(0, 9, (rows, *shape)).astype(kind, order=order)
    path, name = ("a.npy", "array") if save is np.save else ("a.npz", "arr_0")
    save(path, array)
    assert hepnn.read(path, keep=[name])[name].tolist() == array.tolist()


def test_numpy_records_matrices_and_truncation():
    np.save("records.npy", frame().to_records(index=False)[["E_0", "ttv"]])
    assert value("E_0", "records.npy") == frame().E_0.tolist()
    np.save("matrix.npy", np.arange(6.0).reshape(3, 2))
    assert value("b - 2 * a", "matrix.npy", columns=["a", "b"]) == [1, -1, -3]
    Path("cut.npy").write_bytes(Path("matrix.npy").read_bytes()[:-8])
    with pytest.raises(hepnn.HepnnError, match="truncated"):
        hepnn.read("cut.npy")


@pytest.mark.parametrize("path", ["a.h5", "a.npz"])
def test_the_last_axis_of_an_array_makes_particles(path):
    """The padding holds numbers, so that only the mask tells it."""
    cloud, counts = np.random.default_rng(0).random((20, 30, 4)), np.arange(20) + 5
    cloud[:, :, 3] = np.arange(30) < counts[:, None]
    arrays = {"cloud": cloud, "jet": cloud[:, 0]}
    if path == "a.npz":
        np.savez(path, **arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
    expected = [row[:count, 2].tolist() for row, count in zip(cloud, counts, strict=True)]
    columns = [f"cloud.{name}" for name in ("eta", "phi", "pt", "mask")]
    assert value("cloud.pt", path, columns=columns) == (cloud[:, :, 2] * cloud[:, :, 3]).tolist()
    named = {"from": "cloud"}
    numbered = {"eta": "cloud_0", "phi": "cloud_1", "pt": "cloud_2 * cloud_3"}
    for entry, names in ((named, columns), (numbered, [])):
        found = hepnn.read(path, particles={"parts": entry}, columns=names).parts.pt
        assert ak.almost_equal(ak.sort(found), ak.sort(expected))
    with pytest.raises(hepnn.HepnnError, match="doesn't say of which array"):
        hepnn.read(path, columns=["eta", "phi", "pt", "mask"])
    with pytest.raises(hepnn.HepnnError, match="3 names for 'cloud', which has 4"):
        hepnn.read(path, columns=columns[:3])


@pytest.mark.parametrize(
    ("name", "mask", "expected"),
    [
        ("MASK", [1, 0, 1], [9, 0, 7]),
        ("mask", [1, 1, 0], [9, 8, 0]),
        ("mask", [0, 0, 1], [9, 8, 7]),
    ],
)
def test_a_mask_in_a_group_marks_the_padding(name, mask, expected):
    with h5py.File("a.h5", "w") as file:
        file.update({f"jets/{key}": [[9.0, 8, 7]] for key in ("pt", "eta", "phi")})
        file[f"jets/{name}"] = np.array([mask], bool)
    assert value("jets.pt", "a.h5") == [expected]
    found = hepnn.read("a.h5", particles={"real": {"from": "jets"}}).real.pt
    assert found.tolist() == [pytest.approx([pt for pt in expected if pt])]


def test_the_public_file_of_top_pairs(data):
    particles = {"jets": {"from": "INPUTS.Source"}}
    found = hepnn.read(data / "ttbar-assignment/ttbar.h5", particles=particles)
    assert (len(found), ak.sum(ak.num(found.jets))) == (8000, 57_563)


def test_a_partitioned_parquet_folder(monkeypatch):
    monkeypatch.setattr("hepnn.readers.base.CHUNK_ENTRIES", 13)
    n = np.arange(60)
    keys = {"mass": 62.5 * (1 + n % 2), "signal": n % 3 > 0, "era": np.where(n < 9, "2018_1", "2")}
    table = pd.DataFrame({"n": n, **keys})
    table.to_parquet("events", partition_cols=list(keys))
    Path("events/_SUCCESS").touch()
    order = pd.read_parquet("events").n
    assert same(hepnn.read("events"), table.loc[order])
    workflow = {"samples": {"a": "events"}, "inputs": ["n"], "targets": {"m": "mass"}}
    hepnn.write_features(workflow, "out")
    assert ntuple("out/a/events.root").n.tolist() == order.tolist()
    with pytest.raises(hepnn.HepnnError, match="both the folder"):
        hepnn.read("events/**")


def test_files_that_repeat_their_partition_or_lack_it():
    for folder, branches in {
        "k=1": {"k": [1]},
        "k=2": {},
        "k=__HIVE_DEFAULT_PARTITION__": {},
    }.items():
        Path("set", folder).mkdir(parents=True)
        pd.DataFrame({"x": [0.5], **branches}).to_parquet(f"set/{folder}/0.parquet")
    assert value("x + k", "set") == [1.5, 2.5, None]


def test_a_mask_clears_only_a_filler(monkeypatch):
    others = {
        "higgs": [[10.0, 20, 130], [11, 21, 131]],
        "label": [[0.0, 0, 1], [0, 0, 1]],
        "index": [[0, 1, -1], [1, 0, -1]],
    }
    mask = np.array([[1, 1, 0], [1, 1, 0]], bool)
    np.savez("a.npz", mask=mask, px=[[5.0, 3, -999], [4, 2, np.nan]], **others)
    found = hepnn.read("a.npz")
    assert {name: found[name].tolist() for name in others} == others
    assert found.px.tolist() == [[5, 3, 0], [4, 2, 0]]
    monkeypatch.setattr("hepnn.readers.stored_arrays._FIRST_ROWS", 1)
    with pytest.raises(hepnn.HepnnError, match="other values later"):
        value("higgs", "a.npz")
