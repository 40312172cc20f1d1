"""Branches from friend trees."""

import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from events import blob, cli, ntuple, write
from hypothesis import given
from hypothesis import strategies as st

import hepnn
from hepnn.readers.base import Source
from hepnn.readers.formats import open_reader
from hepnn.readers.pairing import with_friends

pytestmark = pytest.mark.usefixtures("no_report")
N = np.arange(200)


def features(friends, text="z", scheduler=None, **keys):
    """The expression's values for a.root with its friends."""
    sample = {"files": "a.root", "friends": friends, **keys}
    workflow = {"samples": {"a": sample}, "define": {"v": text}, "inputs": ["v"]}
    hepnn.write_features(
        workflow | {"targets": {"t": "x"}}, "out", overwrite=True, scheduler=scheduler
    )
    return ntuple("out/a/a.root").v.tolist()


def paired(files, friends):
    """Each is a list of what its patterns match."""
    groups = ([list(map(Source, group.split())) for group in own] for own in (files, friends))
    return [" ".join(friend.path for friend in own.friends) for own in with_friends(*groups)]


@pytest.mark.parametrize(
    ("files", "friends", "expected"),
    [
        (["t_1.root t_10.root"], ["t_10_F.root t_1_F.root"], ["t_1_F.root", "t_10_F.root"]),
        (["d/1/o.root d/2/o.root"], ["f/1/o.root f/2/o.root"], ["f/1/o.root", "f/2/o.root"]),
        (["t_1.root"], ["t_10_F.root t_1_F.root"], ["t_1_F.root"]),
        (["a.h5 b.h5"], ["f/a.h5 f/b.h5", "g/b.h5 g/a.h5"], ["f/a.h5 g/a.h5", "f/b.h5 g/b.h5"]),
        (["a.h5", "b.h5"], ["y.h5", "x.h5"], ["y.h5", "x.h5"]),
        (["a.h5", "b.h5"], ["f/b.h5", "f/a.h5"], ["f/a.h5", "f/b.h5"]),
    ],
)
def test_friends_are_paired_by_name(files, friends, expected):
    assert paired(files, friends) == expected


@pytest.mark.parametrize(
    "friends", ["f1.root", "f1.root f3.root", "x.root y.root", "f11.h5 f12.h5"]
)
def test_names_that_dont_pair_are_refused(friends):
    with pytest.raises(hepnn.HepnnError, match="don't give each file one friend"):
        paired(["t1.root t2.root"], [friends])


@given(st.lists(st.integers(0, 120), min_size=1, max_size=8, unique=True), st.integers())
def test_numbered_friends_find_their_files_in_any_order(numbers, seed):
    friends = [f"tags/btag{n}_v2.root" for n in numbers]
    shuffled = random.Random(seed).sample(friends, len(friends))
    assert paired([" ".join(f"tt/nano{n}.root" for n in numbers)], [" ".join(shuffled)]) == friends


def test_friends_of_any_format_line_up(monkeypatch):
    monkeypatch.setattr("hepnn.readers.base.CHUNK_ENTRIES", 37)
    write("a.root", {"x": N * 1.0, "event": N}, extra={"z": N * 2.0})
    pd.DataFrame({"u": N * 3.0, "event": N}).to_parquet("f.parquet", row_group_size=50)
    pd.DataFrame({"w": N * 4.0}).to_csv("f.csv", index=False)
    friends = ["a.root:extra", "f.parquet", "f.csv"]
    assert features(friends, "x + z + u + w", tree="Events") == (N * 10).tolist()


def test_a_generators_file_keeps_its_sum_of_weights(data):
    path = str(data / "generators/sherpa_eejjj.lhe")
    reader = open_reader(Source(path, friends=(Source(write("f.root", {"z": N[:100]})),)))
    assert [chunk["z"].data.tolist() for chunk in reader.chunks()] == [list(range(100))]
    assert reader.generator_run().total == pytest.approx(67_565.4)


def test_workers_see_friends(cluster):
    write("a.root", {"x": N * 1.0, "unused": N})
    write("f.root", {"z": N * 2.0})
    pd.DataFrame({"z": N * 3.0, "unused": -N}).to_csv("f.csv", index=False)
    assert features("f.root", scheduler=cluster) == (N * 2).tolist()
    assert features("f.csv", scheduler=cluster) == (N * 3).tolist()


@pytest.mark.parametrize(
    ("name", "branches", "message"),
    [
        ("f.root", {"z": N[1:]}, "199 entries, and its file has 200"),
        ("f.csv", {"z": N[1:]}, "fewer entries"),
        ("f.csv", {"z": np.arange(201)}, "more entries"),
        ("f.root", {"z": N, "event": np.minimum(N, 150)}, "another 'event' at entry 151"),
        ("a.root", None, "is the tree itself"),
    ],
)
def test_friends_that_dont_line_up_are_refused(name, branches, message):
    write("a.root", {"x": N * 1.0, "event": N})
    if branches:
        write(name, branches) if "root" in name else pd.DataFrame(branches).to_csv(name)
    with pytest.raises(hepnn.HepnnError, match=message):
        features(name)


def test_folders_of_one_file_have_to_line_up_singly():
    trees = {"DF_1/mc": {"z": N[:3]}, "DF_2/cand": {"x": N[:3]}, "DF_2/mc": {"z": N[:2]}}
    write("a.root", {"x": N[:2]}, "DF_1/cand", **trees)
    with pytest.raises(hepnn.HepnnError, match="entries in some folders"):
        features("a.root:DF_*/mc", tree="DF_*/cand")


def test_a_name_in_both_trees_is_used_only_if_they_agree():
    write("a.root", {"x": N * 1.0, "z": N * 1.0})
    write("f.root", {"x": N * 1.0, "z": N * 3.0})
    assert features("f.root", "x") == N.tolist()
    with pytest.raises(hepnn.HepnnError, match=r"at entry 1\. Write main\.z or friend1\.z"):
        features("f.root")
    assert features("f.root", "friend1.z - main.z") == (N * 2).tolist()
    assert features("f.root", rename={"z": "z_unused", "friend1.z": "z"}) == (N * 3).tolist()


def two_samples():
    samples = {}
    for seed, name in enumerate(["signal", "background"]):
        events = blob(300, 1 - seed, seed)
        write(f"{name}.root", {"x": events["x"], "event": events["event"]})
        write(f"tags/{name}.root", {"y": events["y"], "y_up": events["y"] + 1})
        samples[name] = {"files": f"{name}.root", "friends": f"tags/{name}.root"}
    return {"samples": samples, "inputs": ["x", "y"], "keep": ["y"], "train": {"steps": 2}}


def test_a_run_with_friends():
    workflow = two_samples() | {"variations": {"yUp": {"replace": {"y": "y_up"}}}}
    run = hepnn.train(workflow, "run")
    stored = ntuple("run/ntuples/signal/signal.root")
    assert stored.y.tolist() == blob(300, 1)["y"].tolist()
    assert not np.allclose(stored.score, stored.score__yUp)
    (friends,) = run.metrics["samples"]["signal"]["friends"].values()
    assert friends == [str(Path("tags/signal.root").resolve())]
    run.templates()

    Path("new").mkdir()
    Path("new/signal.root").write_bytes(Path("signal.root").read_bytes())
    command = ["predict", "run", "new/signal.root", "--friends", "tags/*.root", "-o"]
    assert cli(*command, "out")[0] == 0
    assert np.allclose(ntuple("out/signal.root").score, stored.score, atol=1e-6)
    assert "would replace the input" in cli(*command, "tags", "--overwrite")[2]

    # Neither the cache nor a finished ntuple may stand in for a friend that has changed.
    write("tags/signal.root", {"y": np.linspace(0, 2, 300), "y_up": np.ones(300)})
    assert "may have changed" in cli(*command, "out", "--resume")[2]
    with pytest.raises(hepnn.HepnnError, match="has changed since the run"):
        run.report()


def test_a_predictor_knows_the_runs_friends_and_takes_others():
    workflow = two_samples()
    for name, sample in workflow["samples"].items():
        write(f"{name}.root", {"x": blob(300)["x"], "y": np.zeros(300)})
        sample["rename"] = {"y": "y_unused", "friend1.y": "y"}
    expected = hepnn.train(workflow | {"keep": []}, "run").scores("signal")["score"]
    predictor = hepnn.load("run")
    assert np.allclose(predictor.predict("signal.root")["score"], expected, atol=1e-6)
    Path("signal.root").rename("new.root")
    found = predictor.predict("new.root", friends="tags/signal.root")
    assert np.allclose(found["score"], expected, atol=1e-6)
    with pytest.raises(hepnn.HepnnError, match="unknown branch or name 'y'"):
        predictor.predict("new.root")


def test_a_variation_in_other_files_has_its_own_friends():
    workflow, events = two_samples(), blob(300, 1)
    write("up.root", {"x": events["x"][::-1], "event": events["event"][::-1]})
    write("tags/up.root", {"y": events["y"][::-1]})
    variation = {"files": {"signal": "up.root"}}
    with pytest.raises(hepnn.HepnnError, match="line up with its nominal entries"):
        hepnn.check(workflow | {"variations": {"up": variation}})
    variation["friends"] = {"signal": "tags/up.root"}
    run = hepnn.train(workflow | {"variations": {"up": variation}}, "run")
    varied = ntuple("run/ntuples/signal/up__up.root").score__up
    assert np.allclose(varied[::-1], run.scores("signal")["score"], atol=1e-6)


def test_a_globs_only_match_has_to_fit_by_name():
    write("a.root", {"x": N * 1.0})
    write("f/b_Friend.root", {"z": N})
    with pytest.raises(hepnn.HepnnError, match="don't give each file one friend"):
        features("f/*.root")
    assert features("f/b_Friend.root") == N.tolist()


@pytest.mark.parametrize(
    ("files", "friends"), [("a b c", "b a d"), ("a b c", "b_F a_F d"), ("n1 n2 n3", "f2 f1 again")]
)
def test_an_order_that_the_names_contradict_is_refused(files, friends):
    with pytest.raises(hepnn.HepnnError, match="but by its name"):
        paired(*([f"{k}/{n}.root" for n in own.split()] for k, own in enumerate([files, friends])))


@pytest.mark.parametrize("name", ["nCandidate", "__candidate__"])
def test_candidates_have_to_line_up(name):
    write("a.root", {"x": N * 1.0, "event": N // 2, name: N % 2})
    with pytest.raises(hepnn.HepnnError, match=f"another '{name}' at entry 0"):
        features(write("f.root", {"z": N, "event": N // 2, name: 1 - N % 2}))


@pytest.mark.parametrize(
    ("suffix", "keys"),
    [("parquet", {}), ("csv", {}), ("hdf", {"key": "d"}), ("hdf", {"key": "d", "format": "table"})],
)
@pytest.mark.filterwarnings("ignore:serializing objects with pickle")
def test_a_pandas_friend_that_was_reordered(suffix, keys):
    ending = suffix.replace("hdf", "h5")

    def friend(index, **more):
        frame = pd.DataFrame({"z": N, "run": 1, **more}, index=index)
        getattr(frame, f"to_{suffix}")(name := f"f{len(more)}{index[0]}.{ending}", **keys)
        return name

    write("a.root", {"x": N * 1.0, "event": N, "run": N**0})
    with pytest.raises(hepnn.HepnnError, match="index that is out of order"):
        features(friend(np.roll(N, 7)))
    assert features(friend(np.roll(N, 7), event=N)) == features(friend(N % 50)) == N.tolist()


def test_a_replaced_branch_is_kept_under_its_new_name():
    write("a.root", {"x": N * 1.0, "z": N * 2.0})
    sample = {"files": "a.root", "friends": write("f.root", {"z": N * 3.0})}
    sample["rename"] = {"z": "z_unused", "friend1.z": "z"}
    workflow = {"samples": {"a": sample}, "inputs": ["x"], "targets": {"t": "x"}, "keep": ["*"]}
    hepnn.write_features(workflow, "out")
    last = ntuple("out/a/a.root")[-1].tolist()
    assert {name: last[name] for name in last if "z" in name} == {"z": 597, "z_unused": 398}
