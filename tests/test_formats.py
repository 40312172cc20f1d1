"""The same events in any format, and damaged files of each."""

import gzip
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import awkward as ak
import fsspec
import h5py
import numpy as np
import pandas as pd
import pyhepmc
import pytest
import uproot
from events import QUICK, blob, cli, jets, ntuple, value, write

import hepnn
from hepnn.readers.base import Source
from hepnn.readers.formats import open_reader

pytestmark = pytest.mark.usefixtures("no_report")


def save(name, events):
    suffix = name.partition(".")[2]
    if suffix == "root":
        write(name, events)
    elif suffix == "rntuple.root":
        with uproot.recreate(name) as file:
            file.mkrntuple("Events", events)
    elif suffix == "parquet":
        ak.to_parquet(ak.Array(events), name, row_group_size=170)
    elif suffix == "h5":
        with h5py.File(name, "w") as file:
            for key, values in events.items():
                padded = (
                    ak.fill_none(ak.pad_none(values, 15), np.float32(0)) if "_" in key else values
                )
                file[key] = np.asarray(padded)
    else:
        pd.DataFrame(events).to_csv(name, index=False)
    return name


@pytest.mark.parametrize("with_id", [True, False])
def test_formats_give_identical_scores(monkeypatch, with_id):
    tables = {"signal": jets(scale=80, seed=1, mean=5), "background": jets(seed=2, mean=5)}
    tables = {n: {k: v for k, v in t.items() if with_id or k != "event"} for n, t in tables.items()}
    results = []
    for number, suffix in enumerate(["root", "rntuple.root", "parquet", "h5", None]):
        monkeypatch.setattr("hepnn.readers.base.CHUNK_ENTRIES", 97 + 100 * number)
        samples = {n: save(f"{n}.{suffix}", t) if suffix else t for n, t in tables.items()}
        keys = {
            "particles": {"jets": {"from": "Jet", "max": 3}},
            "inputs": ["jets", "count(jets)", "rho"],
        }
        run = hepnn.train({"samples": samples, **keys, **QUICK}, f"run{number}")
        results.append(ntuple(next((run.path / "ntuples/signal").iterdir())).tolist())
    assert all(result == results[0] for result in results)


def hepmc(name, events=3):
    with pyhepmc.open(name, "w") as file:
        for number in range(events):
            event, vertex = (
                pyhepmc.GenEvent(pyhepmc.Units.MEV, pyhepmc.Units.MM),
                pyhepmc.GenVertex(),
            )
            vertex.add_particle_in(pyhepmc.GenParticle((0, 0, 0, 9e4), 23, 2))
            for sign in (1, -1):
                vertex.add_particle_out(
                    pyhepmc.GenParticle((sign * 4.5e4, 0, 0, 4.5e4), 13 * sign, 1)
                )
            event.add_vertex(vertex)
            event.event_number = number
            file.write(event)
    return name


def lhe(name):
    event = "<event>\n1 1 0.5 91 0.007 0.1\n13 1 0 0 0 0 3 4 0 5 0 0 9\n</event>\n"
    init = "<init>\n2212 2212 7e3 7e3 0 0 0 0 3 1\n2.0 0.1 1 1\n</init>\n"
    Path(name).write_text(
        f'<LesHouchesEvents version="1.0">\n{init}{event * 30}</LesHouchesEvents>\n'
    )
    return name


def test_hepmc_in_mev():
    assert value("particles[1].parent.mass", hepmc("z.hepmc")) == pytest.approx([90] * 3)


def example(suffix):
    name = f"good.{suffix}"
    if suffix in ("lhe", "hepmc"):
        return {"lhe": lhe, "hepmc": hepmc}[suffix](name), "weight"
    return save(name, blob(3000)), "event"


SUFFIXES = ["root", "rntuple.root", "parquet", "h5", "csv", "csv.gz", "lhe", "hepmc"]


@pytest.mark.parametrize("damage", ["truncated", "empty", "mislabelled"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_damaged_files_are_refused_by_name(suffix, damage):
    good, branch = example(suffix)
    content = Path(good).read_bytes()
    end = (
        content.rindex(b",", 0, len(content) // 2) - 14
        if suffix == "csv"
        else len(content) * 2 // 3
    )
    other = Path(example("parquet" if "root" in suffix else "root")[0]).read_bytes()
    Path(f"bad.{suffix}").write_bytes(
        {"truncated": content[:end], "empty": b"", "mislabelled": other}[damage]
    )
    assert len(hepnn.read(good, keep=[branch]))
    with pytest.raises(hepnn.HepnnError, match=f"bad.{suffix}"):
        hepnn.read([good, f"bad.{suffix}"], keep=[branch])


@pytest.mark.parametrize(
    ("suffix", "old", "new"),
    [("lhe", "<event>", "<eve"), ("lhe", "13 1 0", "13 x 0"), ("hepmc", "P 2 ", "Q")],
)
def test_damage_in_the_middle(suffix, old, new):
    path = Path(example(suffix)[0])
    head, _, tail = path.read_text().rpartition(old)
    path.write_text(head + new + tail)
    with pytest.raises(hepnn.HepnnError, match=path.name):
        hepnn.read(path, keep=["weight"])


def test_joined_lhe_files_are_not_read_by_half():
    Path("both.lhe").write_text(Path(lhe("one.lhe")).read_text() * 2)
    with pytest.raises(hepnn.HepnnError, match="31 of 60"):
        hepnn.read("both.lhe", keep=["weight"])


def test_predict_writes_an_ntuple_for_every_format():
    workflow = {"samples": {"a": lhe("a.lhe")}, "inputs": ["weight"]}
    samples = {name: {"weight": blob(seed=seed)["x"] + seed} for seed, name in enumerate("sb")}
    hepnn.train(workflow | {"samples": samples} | QUICK, "run")
    names = [
        save(f"f{i}.{s}", {"weight": np.full(30, 0.5), "other": np.ones(30)})
        for i, s in enumerate(SUFFIXES[:6])
    ]
    Path("z.lhe.gz").write_bytes(gzip.compress(Path("a.lhe").read_bytes()))
    shutil.copy("a.lhe", "events.dat")
    assert (
        cli(
            "predict",
            "run",
            *names,
            "z.lhe.gz",
            "events.dat",
            hepmc("h.hepmc", 30),
            "--output",
            "out",
        )[0]
        == 0
    )
    scores = {path.name: ntuple(path).score.tolist() for path in Path("out").iterdir()}
    assert len(scores) == 9
    assert len(scores.pop("h.root")) == 30
    assert all(score == scores["z.root"] for score in scores.values())


CLEAN = "pt,eta,tag\n31.25,-1.5,b\n40,,light\n5e1,2.125,b\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.rstrip(),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n,,\n"),
        "Jets of run 3\n\n" + CLEAN,
        "Jets of run 3,,\n,,\n" + CLEAN,
        "# made in 2026\n# " + CLEAN,
        CLEAN.replace("pt,eta", "PT,Eta"),
        CLEAN.replace("40,,", '"+40",NaN,'),
        CLEAN.replace("\n", ",\n"),
    ],
)
def test_csv_as_people_save_it(text):
    Path("t.csv").write_text(text, encoding="utf-8", newline="")
    events = hepnn.read("t.csv", define={"a": "pt", "b": "default(eta, 9)", "c": "tag == 'b'"})
    assert [events[name].tolist() for name in "abc"] == [
        [31.25, 40, 50],
        [-1.5, 9, 2.125],
        [True, False, True],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "Total,3,\n", "'Total' in data row 4"),
        (CLEAN.replace("40", '"1,040"'), "'1,040' in data row 2"),
        (CLEAN + "1,2\n", "Expected 3 columns"),
        (CLEAN.partition("\n")[2], "no header.*columns"),
        (CLEAN.replace("eta", "pt"), "several columns"),
    ],
)
def test_ambiguous_csv(text, message):
    Path("t.csv").write_text(text)
    with pytest.raises(hepnn.HepnnError, match=message):
        hepnn.read("t.csv", keep=["pt"])


def test_hdf5_records_with_a_valid_flag():
    kind = [("pt", "f4"), ("eta", "f4"), ("phi", "f4"), ("valid", "?")]
    with h5py.File("t.h5", "w") as file:
        file["tracks"] = np.array([[(5, 0, 0, True), (7, 0, 0, False)]], kind)
    assert value("tracks.pt", "t.h5") == [[5]]


@pytest.mark.parametrize("chunk", [3, 40, 100, 1000])
def test_rntuple_chunks_inside_and_across_clusters(monkeypatch, chunk):
    monkeypatch.setattr("hepnn.readers.base.CHUNK_ENTRIES", chunk)
    events = ak.Array(jets(150, mean=2))
    events["nested"], events["flag"] = events.Jet_pt[:, :, None].tolist(), events.rho > 20
    with uproot.recreate("clusters.root") as file:
        ntuple = file.mkrntuple("Events", events[:50])
        ntuple.extend(events[50:70])
        ntuple.extend(events[70:])
    found = hepnn.read("clusters.root")
    assert {n: found[n].tolist() for n in events.fields} == {
        n: events[n].tolist() for n in events.fields
    }


def test_rntuple_records_and_tuples_give_each_member():
    with uproot.recreate("nested.root") as file:
        file.mkrntuple("Events", ak.Array([{"a": {"b": 1, "c": [{"d": 2.5}]}, "t": (3, 4.5)}]))
    assert hepnn.read("nested.root").tolist() == [{"a.b": 1, "a.c.d": [2.5], "t.0": 3, "t.1": 4.5}]


@pytest.mark.parametrize("name", ["a::b", "a:b", "a[1]", "~a", "50%20", "a?b#c", "é μ"])
def test_root_files_with_odd_names(name):
    Path(save("plain.root", {"x": np.arange(3.0)})).rename(f"{name}.root")
    assert value("x", f"{name}.root") == [0, 1, 2]


def test_open_root_files_hold_no_handle_or_thread_and_threads_can_share_one():
    x = np.random.default_rng(0).random(4000)
    with uproot.recreate("baskets.root") as file:
        tree = file.mktree("Events", {"x": float})
        for basket in x.reshape(-1, 20):
            tree.extend({"x": basket})
    handles, threads = len(list(Path("/dev/fd").iterdir())), threading.active_count()
    readers = [open_reader(Source("baskets.root")) for _ in range(30)]
    assert len(list(Path("/dev/fd").iterdir())) < handles + 10
    assert threading.active_count() < threads + 10
    with ThreadPoolExecutor(8) as pool:
        parts = pool.map(lambda i: readers[0].chunk(i, i + 100)["x"].data, range(0, 4000, 100))
    assert np.array_equal(np.concatenate(list(parts)), x)


@pytest.mark.parametrize(
    "text",
    [
        b"<MGRunCard>\n 10 = ptj ! pt < 10 & more\n</MGRunCard>",
        b"<MG5ProcCard><![CDATA[\n\x1b[1;31m# a warning\x1b[0m\n]]></MG5ProcCard>",
        b"<!-- ---- M\xfcller ---- -->\n<open> p p > e+ e- <x@y.z>",
    ],
)
def test_lhe_headers_that_arent_xml(text):
    declared = b"<initrwgt><weightgroup><weight id='up'> a & b </weight></weightgroup></initrwgt>"
    content = Path(lhe("a.lhe")).read_bytes()
    content = content.replace(b"<init>", b"<header>%b%b</header><init>" % (text, declared))
    extra = b"# pt < 5 & \xb5\n<weights>0.75</weights></event>"
    Path("a.lhe").write_bytes(content.replace(b"</event>", extra))
    assert value("particles[0].pt * weights.up", "a.lhe") == [3.75] * 30


def test_hepmc_3_under_the_heading_of_2():
    path = Path(hepmc("z.hepmc"))
    path.write_text(path.read_text().replace("Asciiv3", "IO_GenEvent"))
    assert value("particles[1].parent.mass", path) == pytest.approx([90] * 3)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_compressed_text(suffix):
    for name, branch in map(example, ["lhe", "hepmc", "csv"]):
        with fsspec.open(packed := f"{name}.{suffix}", "wb", compression="infer") as file:
            file.write(Path(name).read_bytes())
        assert value(branch, packed) == value(branch, name)
        Path(packed).write_bytes(Path(packed).read_bytes()[:-12])
        with pytest.raises(hepnn.HepnnError, match=packed):
            value(branch, packed)


def test_the_public_hepmc_file_in_zstd(data):
    assert value("event", data / "generators/ee_h.hepmc3.zst") == list(range(100))
