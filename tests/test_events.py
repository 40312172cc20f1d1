"""The unit is the event: its rows and its copies share a fold, and errors count it once."""

import numpy as np
import pytest
from events import QUICK, blob, jets, ntuple, two_blobs, write
from hypothesis import given, settings
from hypothesis import strategies as st

import hepnn
from hepnn.datasets.copies import sample_with_copies
from hepnn.datasets.recurrence import find_recurrence
from hepnn.evaluation import auc, best_cut, kolmogorov_smirnov, roc_curve, weighted_mean
from hepnn.plots import histogram

pytestmark = pytest.mark.usefixtures("no_report")
SHARED, OWN = [f"e{i}" for i in range(6)], ["c0", "c1"]
MEMORISING = {"model": {"hidden": [64, 64]}, "train": {"steps": 200}, "split": {"validation": 0}}


def candidates(seed, events=700, rows=3, name="collision", shift=0.0):
    random = np.random.default_rng(seed)
    table = {key: np.repeat(random.normal(shift, 1, events), rows) for key in SHARED}
    table |= {key: random.normal(size=events * rows) for key in OWN}
    return table | ({name: np.repeat(np.arange(events), rows)} if name else {})


def reordered(table, seed=0):
    order = np.random.default_rng(seed).permutation(len(table["e0"]))
    return {key: values[order] for key, values in table.items()}


def train(signal, background, output="run", **more):
    samples = {"signal": signal, "background": background}
    return hepnn.train({"samples": samples, "inputs": SHARED + OWN, **QUICK, **more}, output)


def check(run, name):
    return next(each for each in run.metrics["checks"] if each["name"] == name)


@pytest.mark.parametrize("name", ["evtID", "EventNo", "__event__", "iEvent"])
def test_candidates_of_noise_have_no_separation(name):
    run = train(candidates(1, name=name), candidates(2, name=name), **MEMORISING)
    assert run.metrics["overtraining"]["train"]["auc"] > 0.8
    test = run.metrics["test"]
    assert test["auc"] == pytest.approx(0.5, abs=3 * test["auc_error"])
    assert test["auc_error"] > 1.3 * np.sqrt(1 / 6 / 2100)  # that of independent rows


@pytest.mark.parametrize("change", ["none", "shuffled", "rounded", "rounded and shuffled"])
def test_an_unknown_id_is_refused_and_named(change):
    tables = [candidates(seed) for seed in (1, 2)]
    if "rounded" in change:
        tables = [{k: x.astype("f2").astype("f4") for k, x in t.items()} for t in tables]
        tables = [table | {"collision": table["collision"].astype(int)} for table in tables]
    tables = [reordered(table) for table in tables] if "shuffled" in change else tables
    with pytest.raises(hepnn.HepnnError, match=r"split\.event_id.*most likely \[collision\]"):
        train(*tables)
    run = train(*tables, split={"event_id": "collision"})
    assert check(run, "Whole events")["result"] == "passed"


@pytest.mark.parametrize("copies", [3, 20])
@pytest.mark.parametrize("given", [None, "event"])
def test_renumbered_copies_are_refused(copies, given):
    signal = reordered({k: np.tile(x, copies) for k, x in candidates(1, 100, 1, None).items()})
    signal["event"] = np.arange(100 * copies)
    with pytest.raises(hepnn.HepnnError, match=r"split\.event_id.*copies of one event"):
        train(signal, candidates(2, 20_000, 1, "event"), split={"event_id": given})


@pytest.mark.parametrize("name", ["event", None])
def test_copies_that_share_a_key_count_once(name):
    single = [candidates(seed, 500, 1, name, shift) for seed, shift in ((1, 0.3), (2, 0))]
    run = train(*({k: np.tile(x, 20) for k, x in table.items()} for table in single))
    scores = [run.predictor.predict(table)["score"] for table in single]
    area = auc(np.arange(1000) < 500, np.concatenate(scores))
    assert run.metrics["test"]["auc"] == pytest.approx(area.value)
    assert 0.999 < run.metrics["test"]["auc_error"] / area.error < 2**0.5  # folds add up to that
    assert run.metrics["samples"]["signal"]["yield_error"] == pytest.approx(20 * 500**0.5)
    assert check(run, "Copies")["result"] == "failed"


@pytest.mark.parametrize("step", [1e-9, 0.1])
def test_a_test_sample_with_training_events_is_refused(step):
    signal, background = coarse_copies(1, 900, 1, step), coarse_copies(2, 900, 1, step)
    samples = {"signal": signal, "background": background}
    for name, table in list(samples.items()):
        again = {key: values[:300] for key, values in table.items()}
        samples[f"other_{name}"] = {"arrays": again, "use": "test", "label": name}
    with pytest.raises(hepnn.HepnnError, match="tested on events that it has seen"):
        hepnn.train({"samples": samples, "inputs": SHARED, **QUICK})


def near_copies(seed, name, events=300, rows=6):
    random = np.random.default_rng(seed)
    table = {key: np.repeat(random.normal(size=events), rows) for key in SHARED + OWN}
    table = {key: x + 0.02 * random.normal(size=len(x)) for key, x in table.items()}
    return table | ({name: np.repeat(np.arange(events) + 1, rows)} if name else {})


@pytest.mark.parametrize(
    ("names", "shuffle"),
    [
        (("event", "eventNumber"), False),
        (("event", None), False),
        (("fIndexCollisions",) * 2, True),
    ],
)
def test_similar_candidates_under_an_unused_id_are_refused(names, shuffle):
    tables = [near_copies(seed, name) for seed, name in enumerate(names)]
    with pytest.raises(hepnn.HepnnError, match=rf"Set split\.event_id to {names[0]}\."):
        train(*(map(reordered, tables) if shuffle else tables))


def test_an_id_can_be_used_where_only_some_samples_have_it():
    background = {"arrays": near_copies(2, None, 1800, 1), "defaults": {"event": 0}}
    split = {"event_id": "where(event > 0, event, Entry$)"}
    metrics = train(near_copies(1, "event"), background, split=split).metrics
    assert metrics["samples"]["signal"]["yield_error"] == pytest.approx(6 * 300**0.5)
    assert metrics["test"]["auc"] == pytest.approx(0.5, abs=3 * metrics["test"]["auc_error"])


def test_a_count_or_a_sorted_index_is_no_id():
    tables = [candidates(seed, 2000, 1, None) for seed in (1, 2)]
    for table in tables:
        table["e1"] = np.sort(table["e1"])
        table["block_index"] = np.arange(2000) // 5
        table["num_tracks"] = np.rint(300 + 80 * table["e0"])
    assert check(train(*tables), "Whole events")["result"] == "passed"


def coarse_copies(seed, events, copies, step=0.1, name="event"):
    values = np.rint(np.random.default_rng(seed).normal(size=(6, events)) / step) * step
    table = dict(zip(SHARED, np.tile(values, copies), strict=True))
    return table | ({name: np.arange(events * copies)} if name else {})


@pytest.mark.parametrize(
    ("signal", "background"),
    [((300, 6), (300, 6)), ((60, 30), (1800, 1)), ((9, 50, 1e-9), (3000, 1, 1e-9))],
)
def test_copies_of_coarse_or_few_rows_are_refused(signal, background):
    with pytest.raises(hepnn.HepnnError, match="copies of one event"):
        train(coarse_copies(1, *signal), coarse_copies(2, *background), inputs=SHARED)


def test_copies_of_integers_without_an_id_share_their_fold():
    tables = [coarse_copies(seed, 300, 6, 0.67, None) for seed in (1, 2)]
    test = train(*tables, inputs=SHARED, **MEMORISING).metrics["test"]
    assert test["auc"] == pytest.approx(0.5, abs=3 * test["auc_error"])
    assert test["auc_error"] > 0.9 * np.sqrt(1 / 6 / 300)


def test_functions_of_rounded_inputs_are_no_recurrence():
    def table(seed):
        random = np.random.default_rng(seed)
        pt, eta = 20 + random.exponential(30, 4000), random.normal(size=4000)
        return {"pt": pt.round(1), "eta": eta.round(2), "iso": random.normal(seed, 1, 4000)}

    run = train(table(1), table(2), inputs=["pt", "eta", "pt*cosh(eta)", "pt*sinh(eta)", "iso"])
    assert check(run, "Whole events")["result"] == "passed"


@settings(max_examples=100)
@given(
    st.integers(0, 10**6),
    st.sampled_from([300, 5000]),
    st.integers(2, 6),
    st.sampled_from([0.03, 0.3, 1]),
    st.sampled_from([0, 1, 6]),
    st.booleans(),
)
def test_rows_that_are_equal_by_chance_are_no_copies(seed, rows, inputs, step, shift, regress):
    random = np.random.default_rng(seed)
    label = (np.arange(rows) < rows * random.choice([0.03, 0.5])).astype(int)
    common = random.choice([0, 3]) * random.normal(size=rows)
    columns = np.rint((random.normal(shift * label, 1, (inputs, rows)) + common) / step)
    columns = np.vstack([columns, columns[0] * np.cosh(columns[1] * step / 5)])
    truth = columns[-1] if regress else label
    assert sample_with_copies(columns, np.arange(rows), label, truth, np.ones(rows)) is None


@pytest.mark.parametrize("given", [None, "event"])
def test_an_id_that_float32_has_rounded_merges_no_events(given):
    signal = blob(3000, 1, 1) | {"event": (np.arange(3000) + 2e9).astype("f4")}
    run = train(signal, blob(3000, seed=2), inputs=["x", "y"], split={"event_id": given})
    assert (run.metrics["event_id"] == ["event"]) == bool(given)
    assert run.metrics["samples"]["signal"]["yield_error"] == pytest.approx(3000**0.5)


def test_data_events_that_come_twice_are_named():
    data = write("stream.root", blob(200, seed=3))
    other = write("other.root", {key: x[:50] for key, x in blob(200, seed=3).items()})
    workflow = two_blobs()
    workflow["samples"]["data"] = {"files": [data, other], "use": "data"}
    assert "20% of the data's rows are copies" in check(hepnn.train(workflow), "Copies")["text"]


def test_a_few_events_with_many_particles_need_no_id():
    tables = [jets(12, seed=seed, mean=60) for seed in (1, 2)]
    tables = [{key: x for key, x in table.items() if key != "event"} for table in tables]
    run = train(*tables, particles={"js": "Jet"}, each={"j": "js"}, inputs=["j.pt", "j.eta"])
    assert run.metrics["event_id"] == "the inputs' branches"


def ordinary_columns(random, label, kinds):
    """Independent rows whose values repeat for harmless reasons."""
    rows = len(label)
    x, code = random.normal(label, 1), random.integers(0, 150, rows)
    pt, tracks = 20 + random.exponential(30 + 20 * label), random.poisson(12 + 3 * label) + 1
    half = pt.astype("f2").astype("f4")
    made = {
        "half": half,
        "log of half": np.log(half),
        "signed half": half * random.choice([-1, 1], rows),
        "two decimals": np.round(x, 2),
        "scaled decimals": np.abs(np.round(x, 2)) * 72.8,
        "three decimals": np.round(random.normal(label, 1), 3),
        "one class rounded": np.where(label, np.round(pt, 1), pt),
        "integer": random.poisson(300 + 10 * label),
        "code": code,
        "table of the code": random.normal(size=150)[code],
        "another table": random.normal(size=150)[code],
        "fraction": random.binomial(tracks, 0.4) / tracks,
        "mostly zero": x * (random.random(rows) < 0.2),
        "placeholder": np.where(random.random(rows) < 0.3, -999, x),
        "missing": np.where(random.random(rows) < 0.3, np.nan, np.round(x, 1)),
        "sorted": np.sort(np.round(random.normal(size=rows), 2)),
        "float": random.normal(size=rows),
    }
    return {name: made[name].astype("f4") for k, name in enumerate(made) if kinds >> k & 1}


@settings(max_examples=150)
@given(
    st.integers(0, 10**6),
    st.sampled_from([150, 1000, 8000, 40_000]),
    st.sampled_from([0.02, 0.5]),
    st.integers(1, 2**17 - 1),
)
def test_values_that_repeat_by_chance_are_no_recurrence(seed, rows, share, kinds):
    label = (np.arange(rows) < share * rows).astype(int)
    columns = ordinary_columns(np.random.default_rng(seed), label, kinds)
    assert find_recurrence(columns, np.arange(rows), label, label, np.ones(rows)) is None


@given(st.integers(0, 10**6), st.integers(2, 12), st.integers(1, 6), st.booleans())
def test_rows_of_one_event_are_found_unless_they_share_a_key(seed, rows, shared, shuffle):
    table = candidates(seed, 600, rows) | {"label": np.repeat(np.arange(600) < 300, rows) * 1}
    table = reordered(table, seed) if shuffle else table
    columns, label = {key: table[key] for key in SHARED[:shared] + OWN}, table["label"]
    ones = np.ones(len(label))
    found = find_recurrence(columns, np.arange(len(label)), label, label, ones)
    assert (found.inputs, found.whole_rows) == (tuple(SHARED[:shared]), False)
    assert find_recurrence(columns, table["collision"], label, label, ones) is None


@pytest.mark.parametrize("constant", ["signal", "both"])
def test_a_constant_event_number_gives_way_to_the_inputs(constant):
    signal, background = blob(200, 1, 1) | {"event": np.ones(200, int)}, blob(5000, seed=2)
    background["event"] *= constant != "both"
    samples = {"signal": signal, "background": background}
    run = hepnn.train({"samples": samples, "inputs": ["x", "y"], **QUICK})
    assert run.metrics["event_id"] == "the inputs' branches"
    assert np.bincount(run.predictor.predict(signal)["fold"]).min() > 40


def test_integer_inputs_without_an_id_train():
    random = np.random.default_rng(0)
    samples = {
        name: {"n": random.poisson(mean, 3000)} for name, mean in (("signal", 5), ("background", 3))
    }
    test = hepnn.train({"samples": samples, "inputs": ["n"], **QUICK}).metrics["test"]
    plain = auc(np.arange(6000) < 3000, np.r_[samples["signal"]["n"], samples["background"]["n"]])
    assert (test["auc"], test["auc_error"]) == pytest.approx(plain, abs=0.005, rel=0)
    assert test["auc_error"] == pytest.approx(plain.error, rel=0.1)


def test_ids_that_start_again_are_other_events():
    tables = [blob(1000, shift, seed) for seed, shift in enumerate((1, 0))]
    tables = [table | {"event": np.arange(1000) % 50} for table in tables]
    samples = dict(zip(("signal", "background"), tables, strict=True))
    run = hepnn.train({"samples": samples, "inputs": ["x", "y"], **QUICK})
    assert run.metrics["samples"]["signal"]["yield_error"] == pytest.approx(1000**0.5)
    assert run.metrics["cutflow"]["signal"][0]["yield_error"] == pytest.approx(1000**0.5)


@pytest.mark.parametrize("memory", [0.25, 2e-4])
def test_the_errors_of_jets_are_those_of_a_bootstrap_over_events(memory):
    random, events = np.random.default_rng(3), 1500
    tables = {
        name: {
            "J_pt": 30 + random.exponential(20, (events, 6)),
            "J_phi": random.uniform(-3, 3, (events, 6)),
            "x": random.normal(shift, 1, events),
            "event": np.arange(events),
        }
        for name, shift in (("signal", 1), ("background", 0))
    }
    workflow = {"samples": tables, "particles": {"js": "J"}, "each": {"j": "js"}, **QUICK}
    run = hepnn.train(workflow | {"inputs": ["x", "j.pt"], "memory": memory})
    assert (run.metrics["events_in_memory"] < 12 * events) == (memory < 0.25)
    scores = [ntuple(run.path / f"ntuples/{n}/{n}.root").score.to_numpy() for n in tables]
    curves = [
        roc_curve(
            np.arange(12 * events) < 6 * events,
            np.concatenate([own[random.integers(0, events, events)].ravel() for own in scores]),
        )
        for _ in range(200)
    ]
    test = run.metrics["test"]
    assert test["auc_error"] == pytest.approx(np.std([c.auc.value for c in curves]), rel=0.2)
    assert test["working_points"][1]["background_efficiency_error"] == pytest.approx(
        np.std([curve.background_efficiency(0.5).value for curve in curves]), rel=0.25
    )
    assert run.metrics["samples"]["signal"]["yield_error"] == pytest.approx(6 * events**0.5)
    assert run.metrics["cutflow"]["signal"][-1]["yield_error"] == pytest.approx(6 * events**0.5)


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_splitting_an_event_into_rows_changes_no_error(seed, parts):
    random = np.random.default_rng(seed)
    label, weight = np.arange(300) < 150, random.exponential(size=300) - 0.1
    score, edges = random.normal(label), np.linspace(-1, 2, 5)
    order = random.permutation(np.repeat(np.arange(300), parts))

    def figures(label, score, weight, events):
        curve = roc_curve(label, score, weight, events=events)
        cut = best_cut(label, score, weight, events=events)
        return [
            *curve.auc,
            *curve.rejection(0.5),
            *weighted_mean(score, weight, events=events),
            *histogram(score, edges, weight, events=events).variances(),
            *cut.significance,
            *cut.background,
        ]

    assert figures(label[order], score[order], weight[order] / parts, order) == pytest.approx(
        figures(label, score, weight, None), rel=1e-6
    )


@pytest.mark.parametrize("kind", ["two processes", "rows"])
def test_the_kolmogorov_smirnov_test_has_uniform_p_values(kind):
    def draw(random, events):
        if kind == "rows":
            values = random.normal(size=(events, 1)) + 0.3 * random.normal(size=(events, 10))
            return values.ravel(), np.ones(10 * events), np.repeat(random.random(events), 10)
        heavy = random.random(events) < 0.1
        return random.normal(3 * heavy), np.where(heavy, 20.0, 1.0), None

    p_values = []
    for seed in range(400):
        random = np.random.default_rng([5, seed])
        pairs = zip(
            draw(random, 600 if kind == "rows" else 4000),
            draw(random, 400 if kind == "rows" else 2000),
            strict=True,
        )
        p_values.append(kolmogorov_smirnov(*(side for pair in pairs for side in pair))[1])
    assert np.mean(np.less(p_values, 0.05)) == pytest.approx(0.05, abs=0.03)
    assert np.mean(p_values) == pytest.approx(0.5, abs=0.05)


def test_a_hold_out_without_a_heavy_sample_is_refused():
    samples = {"signal": blob(1000, 1, 1), "light": {"arrays": blob(1000, seed=2)}}
    samples["light"]["label"] = "background"
    workflow = {"samples": samples, "inputs": ["x", "y"], **QUICK, "split": {"test": 0.2}}
    spare = blob(100, seed=3)
    unseen = hepnn.train(workflow, "first").predictor.predict(spare)["fold"] < 0
    heavy = {"arrays": {k: x[unseen][:3] for k, x in spare.items()}, "label": "background"}
    samples["heavy"] = heavy | {"weight": 1000}
    with pytest.raises(hepnn.HepnnError, match=r"split\.test.*'heavy'.*3000.*split\.folds"):
        hepnn.train(workflow, "second")
    samples["heavy"] = heavy | {"weight": 2}
    assert hepnn.train(workflow, "third").metrics["test"]["roc"]["background"][-1] == (
        pytest.approx(1006)
    )


@pytest.mark.parametrize("model", ["interaction", "dnn"])
def test_only_training_samples_shape_a_network(model):
    samples = {"signal": jets(300, 80, 1), "background": jets(300, 40, 2)}
    workflow = {"particles": {"js": "Jet"}, "inputs": ["js"], "train": {"steps": 3}}
    workflow["model"] = {"type": model, "nodes": 4, "depth": 1}
    alone = hepnn.train(workflow | {"samples": samples}, "alone")
    crowded = jets(5, seed=3, mean=30)
    samples["data"] = {"files": write("data.root", crowded), "use": "data"}
    run = hepnn.train(workflow | {"samples": samples})
    assert run.predictor.description.layout == alone.predictor.description.layout
    for name in ("fold0", "fold1", "fold2"):
        path = f"model/{name}.safetensors"
        assert (run.path / path).read_bytes() == (alone.path / path).read_bytes()
    np.testing.assert_allclose(
        ntuple(run.path / "ntuples/data/data.root").score,
        alone.predictor.predict(crowded)["score"],
        atol=1e-6,
    )
