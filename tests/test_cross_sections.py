"""Generator weights, sums of weights and cross sections, against closed forms and real files."""

import gzip
import re
import shutil
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from events import QUICK, blob, ntuple, write

import hepnn
from hepnn.core.columns import Numbers
from hepnn.datasets.disk_space import require_space_to_generate
from hepnn.datasets.preflight import preflight
from hepnn.datasets.reading import read_dataset
from hepnn.events.rows import YIELD
from hepnn.export.features import write_features
from hepnn.export.generated import generate
from hepnn.fits.templates import templates
from hepnn.readers.formats import open_reader
from hepnn.readers.sources import sample_sources
from hepnn.report.checks.normalisation import normalisation_checks
from hepnn.tasks.catalogue import task_of
from hepnn.workflow.loading import load_workflow
from hepnn.writers.ntuples import write_tree


def weights(samples, **keys):
    """Each sample's normalised weights, in the order of its entries."""
    workflow = load_workflow({"samples": samples, "inputs": ["Entry$"], **keys})
    found = {name: [] for name in samples}
    with read_dataset(preflight(task_of(workflow))) as dataset:
        for file in dataset.files:
            found[file.sample.name] += [rows.per_event["weight"] for rows in file.rows()]
    return {name: np.concatenate(parts) for name, parts in found.items()}


def picobarns(files, **keys):
    """One sample's weights at a luminosity of 1/pb, where they add up to its cross section."""
    return weights({"s": {"files": files, **keys}}, luminosity=0.001)["s"]


def refusal(function, *arguments, **keys):
    with pytest.raises(hepnn.HepnnError) as caught:
        function(*arguments, **keys)
    return str(caught.value)


def lhe(path, values, stated="10 0.01", strategy=-4, attributes="", header="", named=None, seed=0):
    """e⁺e⁻ → μ⁺μ⁻ with these weights. Returns the path."""
    lines = [f'<LesHouchesEvents version="3.0">\n<header>\n{header}\n</header>\n<init>']
    lines.append(f"11 -11 45 45 0 0 0 0 {strategy} 1\n{stated} 20 1\n</init>")
    for weight, z in zip(values, muon_pz(len(values), seed), strict=True):
        x = (45**2 - z**2) ** 0.5
        lines.append(f"<event{attributes}>\n4 1 {weight} 90 0.0078 0.118")
        lines.append("11 -1 0 0 0 0 0 0 45 45 0 0 9\n-11 -1 0 0 0 0 0 0 -45 45 0 0 9")
        lines.append(f"13 1 1 2 0 0 {x} 0 {z} 45 0 0 9\n-13 1 1 2 0 0 {-x} 0 {-z} 45 0 0 9")
        if named:
            others = (f"<wgt id='{name}'>{ratio * weight}</wgt>" for name, ratio in named.items())
            lines += ["<rwgt>", *others, "</rwgt>"]
        lines.append("</event>")
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("\n".join([*lines, "</LesHouchesEvents>\n"]))
    return path


def muon_pz(events, seed=0):
    return np.random.default_rng(seed).uniform(-44, 44, events)


def hepmc(names, rows, stated="10 0.1", version=2):
    """One muon in each event, with a row of weights. Returns the path."""
    listing = "HepMC::IO_GenEvent" if version == 2 else "HepMC::Asciiv3"
    lines = [f"HepMC::Version {version}.02.05", f"{listing}-START_EVENT_LISTING"]
    lines += ["W " + "\\|".join(names)] * (version == 3)
    for number, row in enumerate(rows):
        values = " ".join(map(str, row))
        if version == 2:
            lines.append(f"E {number} -1 -1 -1 -1 0 0 1 1 2 0 {len(row)} {values}")
            lines.append(f"N {len(names)} " + " ".join(f'"{name}"' for name in names))
            lines.append(f"U GEV MM\nC {stated}\nV -1 0 0 0 0 0 1 1 0")
            lines.append("P 1 13 0 0 5 5 0 4 0 0 -1 0\nP 2 13 3 0 4 5 0 1 0 0 0 0")
        else:
            lines.append(f"E {number} 1 2\nU GEV MM\nW {values}\nA 0 GenCrossSection {stated}")
            lines.append("P 1 0 13 0 0 5 5 0 4\nP 2 1 13 3 0 4 5 0 1")
    Path("a.hepmc").write_text("\n".join([*lines, f"{listing}-END_EVENT_LISTING\n"]))
    return "a.hepmc"


SIGNED = np.tile([3.0, 3.0, 3.0, -3.0], 25)  # adds up to 150


def nanoaod(path, values=SIGNED, **runs):
    trees = {"Runs": {name: np.atleast_1d(value) for name, value in runs.items()}} if runs else {}
    return write(path, blob(len(values), genWeight=values), **trees)


def test_genweight_is_the_default_however_its_sum_is_given(data):
    path = data / "formats/nanoaod_ttbar.root"
    stored = uproot.open(path)["Events/genWeight"].array(library="np").astype(float)
    for total in (float(stored.sum()), "events"):
        sample = {"files": path, "cross_section": 800, "sum_of_weights": total}
        assert weights({"s": sample}, luminosity=1)["s"].sum() == pytest.approx(800_000)
    for use in ("train", "predict"):
        assert (weights({"s": {"files": path, "use": use}})["s"] < 0).sum() == 26
    assert set(weights({"s": {"files": path, "weight": 1}})["s"]) == {1}


@pytest.mark.parametrize("name", ["mcWeight", "weight_mc", "mcEventWeights", "Event_Weight"])
def test_other_frameworks_weights_are_defaults(name):
    values = SIGNED if name in ("mcWeight", "weight_mc") else ak.unflatten(SIGNED, 1)
    path = write("a.root", blob(100, **{name: values}))
    assert picobarns(path, cross_section=5, sum_of_weights=150) == pytest.approx(SIGNED / 30)


def test_a_weight_of_zeros_is_collision_data():
    assert set(weights({"s": blob(100, mcWeight=np.zeros(100))})["s"]) == {1}


def test_a_vaguely_named_weight_is_asked_about_where_it_matters():
    signed, positive = (
        write(f"{name}.root", blob(100, evtWeight=values))
        for name, values in (("signed", SIGNED), ("positive", SIGNED + 4))
    )
    assert "'weight: evtWeight'" in refusal(weights, {"s": signed})
    assert "'weight: 1'" in refusal(picobarns, positive, cross_section=1, sum_of_weights=550)
    assert weights({"s": positive})["s"].sum() == 100
    assert weights({"s": {"files": signed, "weight": 1}})["s"].sum() == 100


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"weight": 1}, "Runs/genEventCount"),
        ({"weight": "genWeight / 1000"}, "isn't a sum of the weight"),
        ({"sum_of_weights": "Runs/genEventCount"}, "isn't a sum of the weight"),
        ({"weight": 1, "sum_of_weights": 1500.5}, "isn't a sum of the weight"),
        ({"sum_of_weights": 75}, "add up to at least 150"),
        ({"weight": 1, "sum_of_weights": 80}, "add up to at least 100"),
        ({"scale_factors": "genWeight"}, "count twice"),
    ],
)
def test_a_sum_of_another_weight_is_refused(keys, message):
    path = nanoaod("a.root", genEventSumw=1500.0, genEventCount=1000)
    assert message in refusal(picobarns, path, cross_section=1, **keys)


def test_a_skim_may_have_cut_negative_weights():
    path = nanoaod("a.root", np.full(85, 3.0), genEventSumw=(85 - 15) * 3.0)
    assert picobarns(path, cross_section=70).sum() == pytest.approx(85)


def test_an_excess_beyond_the_first_events_is_refused():
    path = write("a.root", blob(3000))
    assert "3000" in refusal(picobarns, path, cross_section=1, sum_of_weights=1500)


def test_the_pieces_of_a_split_file_share_one_sum():
    pieces = [nanoaod(f"{n}.root", genEventSumw=3000.0, genEventCount=2000) for n in "ab"]
    merged = nanoaod("merged.root", genEventSumw=[3000.0] * 2, genEventCount=[2000] * 2)
    for files in (pieces, merged):
        assert "'sum_of_weights' to a number: 3000" in refusal(picobarns, files, cross_section=1)
    assert picobarns(pieces, cross_section=1, sum_of_weights=3000).sum() == pytest.approx(0.1)
    jobs = [nanoaod(f"{n}.root", np.ones(100), genEventSumw=500.0, genEventCount=500) for n in "cd"]
    assert picobarns(jobs, cross_section=1).sum() == pytest.approx(0.2)


def test_raw_weights_do_not_set_a_mixture():
    def mixed(scale, **keys):
        files = {"a": nanoaod("a.root"), "b": nanoaod("b.root", scale * SIGNED)}
        return weights({n: {"files": f, "label": "mc", **keys} for n, f in files.items()})["b"]

    assert "'cross_section'" in refusal(mixed, 100)
    assert "'cross_section'" in refusal(mixed, 100, weight="genWeight", scale_factors=1.1)
    assert "to say which" in refusal(mixed, 100, scale_factors=0.001)
    assert mixed(1).sum() == 150
    assert mixed(100, weight=1).sum() == 100
    assert mixed(100, weight="genWeight", scale_factors=0.001).sum() == pytest.approx(15)


@pytest.mark.parametrize("nominal", ["Weight", "Default", "nominal", "0"])
def test_the_nominal_weight_is_found_by_name(nominal):
    path = hepmc(["EFT", "MUR=0.5", nominal], [[9, 1.2, 1], [1, 3.6, 3]])
    assert picobarns(path) == pytest.approx([2.5, 7.5])
    assert picobarns(path, weight="`weights.MUR=0.5`") == pytest.approx([3, 9])
    events = hepnn.read(path, define={"eft": "weights.EFT", "second": "weights[1]"})
    assert (events.eft.tolist(), events.second.tolist()) == ([9, 1], [1.2, 3.6])


def test_without_a_nominal_weight_the_workflow_chooses():
    path = hepmc(["a", "b"], [[9, 1], [1, 3]])
    assert "Set 'weight' to one of weights.a, weights.b" in refusal(picobarns, path)
    assert picobarns(path, weight="weights.b") == pytest.approx([2.5, 7.5])


def test_hepmc3_has_a_cross_section_for_each_weight():
    path = hepmc(["up", "Weight"], [[2, 1], [2, 3]], "14 0.1 -1 -1 10 0.1", version=3)
    assert picobarns(path) == pytest.approx([2.5, 7.5])
    assert picobarns(path, weight="weights.up") == pytest.approx([7, 7])
    path = hepmc(["up", "Weight"], [[2, 1], [4, 3]], "10 0.1 -1 -1", version=3)
    assert picobarns(path, weight="weights.up") == pytest.approx([5, 10])


def test_sherpas_hepmc_counts_trials():
    names, rows = ["NTrials", "Weight"], [[3, 600], [1, 600]] * 200
    assert picobarns(hepmc(names, rows, "1 1")).sum() == pytest.approx(300)
    assert picobarns(hepmc(names, rows, "301 9")).sum() == pytest.approx(301)
    assert "'cross_section'" in refusal(picobarns, hepmc(names, rows, "600 9"))


def test_lhe_weights_have_names():
    path = lhe("a.lhe", [10] * 4, named={"1001": 1.2, "mass_up": 0.5})
    assert picobarns(path, weight="`weights.1001`").sum() == pytest.approx(12)
    assert hepnn.read(path, define={"w": "weights.mass_up"}).w.tolist() == [5] * 4


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sherpa_eejjj.lhe", 67565.396 / 327),
        ("powheg_trijet.lhe", 1.238387e11),
        ("madgraph_z_fxfx.lhe.gz", 1103.1729 + 2315.2232),
        ("hepmc2.hepmc", 507.24807),
    ],
)
def test_real_files_cross_sections(data, name, expected):
    assert picobarns(data / "generators" / name).sum() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("values", "keys", "expected"),
    [
        ([600] * 50, {"stated": "1 1", "strategy": 3, "attributes": " trials='2'"}, 300),
        ([20, 60] * 25, {"stated": "1 1", "strategy": 1}, 40),
        ([20, 60] * 25, {"stated": "0 0", "strategy": -1}, 40),
        ([20, 60] * 25, {"stated": "1 0", "strategy": 4}, 40),
        ([60, -20] * 25, {"stated": "-1 -1"}, 20),
        ([0.2] * 50, {}, 10),
        ([1] * 50, {}, 10),
        ([0.001] * 50, {"header": " sum = event_norm ! only the start of the file is left"}, 10),
        ([7] * 50, {"strategy": 3}, 10),
    ],
)
def test_lhe_cross_sections(values, keys, expected):
    assert picobarns(lhe("a.lhe", values, **keys)).sum() == pytest.approx(expected)


@pytest.mark.parametrize("keys", [{}, {"stated": "1 1", "strategy": 3}])
def test_an_unsettled_cross_section_is_asked_for(keys):
    path = lhe("a.lhe", [40] * 50, **keys)
    assert "'cross_section'" in refusal(picobarns, path)
    assert picobarns(path, cross_section=3).sum() == pytest.approx(3)
    assert weights({"s": path})["s"].sum() == 2000


def test_files_of_one_process_share_it_by_their_events():
    files = [lhe("a.lhe", [0.5] * 20), lhe("b.lhe", [0.125] * 80), lhe("c.lhe", [10] * 100)]
    assert picobarns(files) == pytest.approx(np.full(200, 0.05))
    workflow = {"luminosity": 0.001, "samples": {"s": files}, "inputs": ["scale"]}
    with read_dataset(preflight(task_of(load_workflow(workflow)))) as dataset:
        assert dataset.cutflow(dataset.preflight.samples[0])[0, YIELD] == pytest.approx(10)
    write_features(workflow, "out")
    assert [ntuple(f"out/s/{name}.root").weight[0] for name in "abc"] == pytest.approx([0.05] * 3)


def test_files_of_two_processes_are_refused():
    files = [lhe("a.lhe", [100] * 50, "100 0.1"), lhe("b.lhe", [1] * 50, "1 0.01")]
    assert "aren't one process" in refusal(picobarns, files)
    assert "aren't one process" in refusal(weights, {"s": {"files": files}})
    assert picobarns(files, cross_section=101)[[0, -1]] == pytest.approx([2, 0.02])
    alike = [lhe("a.lhe", [1] * 30, "10 0.5", 3), lhe("b.lhe", [1] * 10, "12 0.5", 3)]
    assert picobarns(alike).sum() == pytest.approx(10.5)


def test_one_large_weight_does_not_make_another_process():
    files = [lhe("a.lhe", [1] * 49 + [951], "-1 -1"), lhe("b.lhe", [1] * 50, "-1 -1")]
    assert picobarns(files).sum() == pytest.approx(10.5)


def test_a_class_mixes_by_cross_section_without_a_luminosity(data):
    files = {"z": "madgraph_z_fxfx.lhe.gz", "top": "pythia6_ttbar.lhe"}
    found = weights({n: {"files": data / "generators" / f, "label": "b"} for n, f in files.items()})
    assert found["z"].sum() / found["top"].sum() == pytest.approx(624, abs=0.5)


def test_a_regression_mixes_by_cross_section():
    samples = {"a": lhe("a.lhe", [10] * 20), "b": lhe("b.lhe", [1] * 50, "2 0.01", 3)}
    found = weights(samples, targets={"t": "scale"})
    assert [found["a"].sum(), found["b"].sum()] == pytest.approx([10, 2])


def shower(path, events, *more, **keys):
    lines = ["Beams:frameType = 4", f"Beams:LHEF = {path}", "PDF:lepton = off", *more]
    return {"generate": {"type": "pythia", "events": events, "settings": lines, **keys}}


def reader_of(workflow):
    (source,) = sample_sources("s", load_workflow(workflow).samples["s"])
    return open_reader(source)


def test_each_hard_event_is_showered_once(monkeypatch):
    monkeypatch.setattr("hepnn.generators.pythia.BLOCK", 30)
    values = np.tile([20.0, 20.0, 20.0, -20.0, 15.0, 5.0], 15)
    lhe(
        "my runs/hard.lhe", values, header="<initrwgt><weight id='up'/></initrwgt>", named={"up": 2}
    )
    # Pythia drops the events with an unknown particle, so further ones have to make up for them.
    text = re.sub(r"(4 1 15.0 .*\n.*\n.*\n)13", r"\g<1>7777", Path("my runs/hard.lhe").read_text())
    Path("my runs/hard.lhe.gz").write_bytes(gzip.compress(text.encode()))
    Path("my runs/w.yaml").write_text(str({"samples": {"s": shower("hard.lhe.gz", 60)}}))
    reader = reader_of("my runs/w.yaml")
    chunks = list(reader.chunks())
    entry, weight, up = (
        np.concatenate([chunk[name].data for chunk in chunks])
        for name in ("event", "weight", "weights.up")
    )
    assert entry.tolist() == np.flatnonzero(values != 15)[:60].tolist()
    assert weight == pytest.approx(values[entry])
    assert up == pytest.approx(2 * weight)
    pdg_id, pz = (
        np.concatenate([chunk[f"particles_{name}"].content.data for chunk in chunks[:2]])
        for name in ("pdg_id", "pz")
    )
    assert np.isin(muon_pz(90)[entry[:50]].round(2), pz[pdg_id == 13].round(2)).mean() > 0.9
    assert reader.generator_run().cross_section.value == pytest.approx(10 * 45 / 60)
    greedy = reader_of({"samples": {"s": shower("my runs/hard.lhe.gz", 90)}})
    assert "only 75 of the LHE file's pass" in refusal(list, greedy.chunks())


def test_a_shower_follows_its_files():
    def version(*more):
        return reader_of({"samples": {"s": shower("a.lhe", 10, *more)}}).version()

    lhe("a.lhe", [10] * 10)
    first = version()
    lhe("a.lhe", [10] * 10, seed=1)
    assert version() != first
    lhe("a.lhe", [10] * 10)
    assert version() == first
    Path("a.slha").write_text("BLOCK MASS\n 25 125\n")
    first = version("SLHA:file = a.slha")
    Path("a.slha").write_text("BLOCK MASS\n 25 126\n")
    assert version("SLHA:file = a.slha") != first
    assert "only 7 to shower" in refusal(version, "Beams:nSkipLHEFatInit = 3")
    assert "need each other" in refusal(version, "Beams:frameType = 1")


def test_two_samples_do_not_share_hard_events():
    shutil.copy(lhe("a.lhe", [10] * 20), "copy.lhe")
    first, second = shower("a.lhe", 10), shower("copy.lhe", 10, "Beams:nSkipLHEFatInit = 10")
    found = weights({"a": first, "b": second}, luminosity=0.001)
    assert [found["a"].sum(), found["b"].sum()] == pytest.approx([10, 10])
    assert "10 hard events are in both" in refusal(weights, {"a": first, "c": "copy.lhe"})
    assert "10 hard events are in both" in refusal(weights, {"a": first, "c": first})


def test_too_many_events_are_refused_before_they_are_made():
    sample = {"generate": {"type": "vectors", "events": 10**14}}
    assert "fewer 'events'" in refusal(weights, {"s": sample})
    readers = {"s": reader_of({"samples": {"s": sample}})}
    assert "fewer 'events'" in refusal(require_space_to_generate, readers, Path("out"))


def test_cached_events_need_no_space(monkeypatch):
    cached, new = write("a.root", blob()), write("b.root", blob())
    weights({"s": cached})
    monkeypatch.setattr("hepnn.datasets.disk_space.free_bytes", lambda _: 1000)
    assert len(weights({"s": cached})["s"]) == 600
    assert "HEPNN_CACHE" in refusal(weights, {"s": new})


def generated(**samples):
    generate({"samples": samples}, "out", overwrite=True)
    return [f"out/{name}.root" for name in samples]


def test_a_generated_file_keeps_its_weights_and_cross_sections():
    values = np.tile([20.0, 20.0, 15.0, -15.0], 10)  # they average to 10
    lhe("a.lhe", values, header="<initrwgt><weight id='up'/></initrwgt>", named={"up": 2})
    (path,) = generated(s=shower("a.lhe", 40))
    assert weights({"s": path})["s"] == pytest.approx(values)
    assert picobarns(path) == pytest.approx(values / 40)
    for name in ("weights.up", "weights_up"):
        assert picobarns(path, weight=name).sum() == pytest.approx(20)
    assert "count twice" in refusal(picobarns, path, scale_factors="weight")


@pytest.mark.parametrize("generated_events", [100, 200])
def test_a_generated_file_without_runs_has_its_weight_unless_it_was_cut(generated_events):
    settings = f'{{"type":"pythia","events":{generated_events}}}'
    write_tree(Path("a.root"), "Events", settings, [{"weight": Numbers(SIGNED)}])
    if generated_events == 100:
        assert picobarns("a.root", cross_section=5) == pytest.approx(SIGNED / 30)
        assert "Set 'cross_section'" in refusal(picobarns, "a.root")
    else:
        assert "a skim can't be told" in refusal(picobarns, "a.root", cross_section=5)


def failed_checks(samples, **keys):
    workflow = load_workflow({"samples": samples, "inputs": ["Entry$"], **keys})
    with read_dataset(preflight(task_of(workflow))) as dataset:
        return [check.text for check in normalisation_checks(dataset) if check.result == "failed"]


def test_an_ignored_weight_fails_a_check():
    path = write("a.root", blob(100, weight=SIGNED + 4))
    assert "a branch weight that varies" in failed_checks({"s": path})[0]
    for keys in ({"weight": 1}, {"weight": "weight"}, {"scale_factors": "weight"}):
        assert not failed_checks({"s": {"files": path, **keys}})
    assert not failed_checks({"s": blob(100, weight=np.full(100, 2.0))})
    assert not failed_checks({"s": blob(100, weight=SIGNED, genWeight=SIGNED)})


def test_a_total_in_every_event_is_not_summed():
    path = write("a.root", blob(100, mcWeight=SIGNED, SumWeights=np.full(100, 600.0)), "mini")
    said = refusal(picobarns, path, cross_section=1, sum_of_weights="mini/SumWeights")
    assert "'sum_of_weights: 600'" in said
    found = picobarns(path, cross_section=1, sum_of_weights="mini/mcWeight")
    assert found == pytest.approx(SIGNED / 150)


def test_a_scored_background_has_the_guards_of_its_class():
    def sample(path, **keys):
        return {"files": path, "cross_section": 1, "sum_of_weights": "events", **keys}

    s, b, t = (write(f"{k}.root", blob(seed=k)) for k in range(3))
    samples = {"signal": sample(s), "background": sample(b)}
    scored = {"use": "predict", "label": "background"}
    for top, said in (
        ({"files": t, **scored}, "'top', in the same class, has none"),
        (sample(b, **scored), "600 events are in both 'background' and 'top'"),
    ):
        assert said in refusal(weights, samples | {"top": top}, luminosity=1)
    aside = {"again": {"files": b, "use": "predict"}, "top": sample(t, **scored)}
    assert weights(samples | aside, luminosity=1)["top"].sum() == pytest.approx(1000)


def test_a_variation_without_its_own_sum_needs_all_entries():
    sample = {"files": write("a.root", blob(100)), "cross_section": 1, "sum_of_weights": 400}
    files = {f"n{n}": {"files": {"s": write(f"{n}.root", blob(n))}} for n in (80, 95)}
    (said,) = failed_checks({"s": sample}, luminosity=1, variations=files)
    assert "n80 has 80 entries of s and the nominal has 100" in said


@pytest.mark.parametrize("version", [2, 3])
def test_joined_hepmc_runs_are_one_process(version):
    def joined(*stated):
        stated = [each + " -1 -1" * (version == 3) for each in stated]
        runs = [Path(hepmc(["Weight"], [[1]] * 5, each, version)).read_text() for each in stated]
        Path("joined.hepmc").write_text("".join(runs))
        return "joined.hepmc"

    assert picobarns(joined("10 0.1", "10 0.1")).sum() == pytest.approx(10)
    assert "cross sections 10 and 2 pb" in refusal(picobarns, joined("10 0.1", "2 0.1"))
    assert picobarns("joined.hepmc", cross_section=3).sum() == pytest.approx(3)


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("keys", [{}, {"tree": "Events"}])
def test_a_skim_that_no_event_passed_adds_to_the_sum(keys):
    empty = write("b0.root", {"genEventSumw": [450.0]}, "Runs", LuminosityBlocks={"run": [1]})
    samples = {
        "signal": {"files": nanoaod("s.root", genEventSumw=150.0), "cross_section": 1},
        "b": {"files": [empty, nanoaod("b1.root", genEventSumw=150.0)], "cross_section": 4, **keys},
    }
    run = hepnn.train({"samples": samples, "inputs": ["x"], "luminosity": 1, **QUICK})
    assert templates(run.path).channels["all"].processes["b"][""].sum().value == pytest.approx(1000)


def yields_of(samples, process, **keys):
    filled = templates(hepnn.train({"samples": samples, **QUICK, **keys}).path)
    return {k: h.sum().value for k, h in filled.channels["all"].processes[process].items()}


@pytest.mark.usefixtures("no_report")
def test_a_variations_files_have_their_own_sum():
    def part(name, k):
        events = blob(100, seed=k, genWeight=SIGNED * k)
        return write(f"{name}{k}.root", events, Runs={"genEventSumw": [300.0 * k]})

    samples = {
        "signal": {"files": part("s", 4), "cross_section": 1},
        "b": {"files": [part("b", k) for k in (1, 2, 3)], "cross_section": 2},
    }
    variations = {
        "few": {"files": {"b": [part("few", k) for k in (1, 2)]}},
        "bare": {"files": {"b": write("bare.root", blob(100, genWeight=SIGNED))}},
    }
    found = yields_of(samples, "b", inputs=["x"], luminosity=1, variations=variations)
    assert found == pytest.approx({"": 1000, "few": 1000, "bare": 2000 * 150 / 1800})


@pytest.mark.usefixtures("no_report")
def test_templates_scale_each_generator_file():
    files = [lhe("a.lhe", [10] * 100), lhe("b.lhe", [0.1] * 100, seed=1)]
    samples = {"signal": lhe("s.lhe", [10] * 100, seed=2), "b": {"files": files}}
    variations = {"scale": {"files": {"b": lhe("up.lhe", [12] * 50, "12 0.01", seed=3)}}}
    keys = {"inputs": ["particles_pz[2]"], "split": {"event_id": "Entry$"}, "luminosity": 0.001}
    found = yields_of(samples, "b", variations=variations, **keys)
    assert found == pytest.approx({"": 10, "scale": 12})
