"""Registered models, functions, readers, tasks and extensions."""

import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import awkward as ak
import numpy as np
import pytest
import torch
from events import REPOSITORY, blob, cli, jets, ntuple, two_blobs, value
from scipy.stats import norm
from torch import nn

import hepnn
from hepnn.core.tables import ReportTable
from hepnn.plugins import Distance, Extension, Regress

BEST = norm.cdf(1)  # the AUC of two_blobs
PLUGIN = REPOSITORY / "examples/my_plugin.py"
pytestmark = pytest.mark.usefixtures("no_report")


def mlp(inputs, outputs, *, width: int = 8, activation=nn.Tanh):
    return nn.Sequential(nn.Linear(inputs, width), activation(), nn.Linear(width, outputs))


class Odd(nn.Linear):
    def __init__(self, inputs, outputs, step):
        super().__init__(inputs, outputs)
        self.step, self.unsaved = step, torch.randn(inputs, inputs)

    def forward(self, x):
        return super().forward(self.step(self, x))


class Squashed(hepnn.plugins.Network):
    def __init__(self, layout, outputs):
        super().__init__(layout, outputs)
        self.layer = nn.Linear(2, outputs)

    def forward(self, batch):
        return self.layer(batch["features"]).sigmoid()


def trained(make=mlp, name="run", **keys):
    hepnn.register_model("mine")(make)
    return hepnn.train(two_blobs(**{"model": "mine", "train": {"steps": 80}} | keys), name)


def test_a_five_line_module_gets_everything_through_the_commands():
    pytest.importorskip("onnxruntime")
    workflow = REPOSITORY / "workflows/quickstart.yaml"
    changes = [
        "--set=model={type: mine, width: 5}",
        "--set=inputs=[dimuon.mass, 'balance(muons[0], muons[1])']",
        "--set=split.folds=2",
    ]
    command = [
        sys.executable,
        "-m",
        "hepnn",
        "train",
        workflow,
        "-o",
        "run",
        "--plugin",
        PLUGIN,
        *changes,
    ]
    assert subprocess.run(command, capture_output=True, text=True).stderr == ""
    run, events = hepnn.Run("run"), REPOSITORY / "data-samples/resonance.root"
    assert run.metrics["model"] == {
        "type": "mine",
        "width": 5,
        "parameters": 21,
        "pretrained": False,
    }
    assert run.metrics["test"]["auc"] > 0.85
    assert "roc" in run.plots
    assert "--plugin" in cli("predict", "run", events, "-o", "scored")[2]
    assert cli("--plugin", PLUGIN, "predict", "run", events, "-o", "scored")[0] == 0
    np.testing.assert_allclose(
        ntuple("scored/resonance.root").score, run.scores("resonance")["score"], atol=1e-6
    )
    assert cli("export", "run", "-o", "onnx")[::2] == (0, "")


def test_a_plugins_keys_are_its_own_and_frozen_weights_stay():
    class Frozen(nn.Module):
        def __init__(self, inputs, outputs, width, depth=0, activation="mish"):
            super().__init__()
            assert (type(width), depth, activation) == (int, 40, "mish")
            self.first, self.last = nn.Linear(inputs, width), nn.Linear(width, outputs)
            nn.init.ones_(self.first.weight).requires_grad_(False)

        def forward(self, x):
            return self.last(self.first(x)).squeeze(1)

    run = trained(
        Frozen,
        model={"type": "mine", "width": 3, "depth": 40},
        train={"steps": 80, "weight_decay": 1},
    )
    assert (run.predictor.networks[0].network.module.first.weight == 1).all()
    assert run.metrics["test"]["auc"] == pytest.approx(BEST, abs=0.03)
    assert hepnn.train(run.path / "workflow.yaml", "again").metrics["test"] == run.metrics["test"]


@pytest.mark.parametrize("model", ["mine", "dnn", "interaction", "lstm", "cnn", "siamese"])
def test_a_default_dtype_of_float64_changes_nothing(model):
    hepnn.register_model("mine")(mlp)
    samples = {"signal": jets(150, 80, 1, 28), "background": jets(150, 40, 2, 28)}
    workflow = {
        "samples": samples,
        "inputs": ["Jet", "rho"],
        "model": model,
        "train": {"steps": 2},
        "split": {"test": 0.3},
    }
    expected = hepnn.train(workflow, "usual").scores("signal")["score"]
    torch.set_default_dtype(torch.float64)
    try:
        run = hepnn.train(workflow, "double")
        again = hepnn.load("double").predict(samples["signal"])["score"]
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert run.scores("signal")["score"].tolist() == expected.tolist()
    np.testing.assert_allclose(again, expected, atol=1e-5)


def test_one_module_for_all_folds_does_not_carry_their_events_along():
    before = (shared := mlp(2, 1))[0].weight.clone()
    first, second, _ = trained(lambda inputs, outputs: shared).predictor.networks
    assert (shared[0].weight == before).all()
    assert (first.network.module[0].weight != second.network.module[0].weight).any()


def test_batch_norm_dropout_lazy_and_tied_layers():
    def make(inputs, outputs):
        tied = nn.Linear(8, 8)
        return nn.Sequential(
            nn.LazyLinear(8),
            nn.BatchNorm1d(8),
            nn.ReLU(),
            nn.Dropout(0.1),
            tied,
            nn.Tanh(),
            tied,
            nn.Linear(8, outputs),
        )

    run, events = trained(make), blob(shift=1, seed=1)
    assert run.metrics["test"]["auc"] == pytest.approx(BEST, abs=0.03)
    one = run.predictor.predict({name: x[:1] for name, x in events.items()})["score"]
    assert one == pytest.approx(run.scores("signal")["score"][:1], abs=1e-5)


@pytest.mark.parametrize(
    ("make", "keys", "message"),
    [
        (lambda i, o: nn.Sequential(nn.Linear(i, o), nn.Sigmoid()), {}, "ends in a sigmoid"),
        (lambda i, o: nn.Sequential(nn.Linear(i, o), nn.Softplus()), {}, "ends in a softplus"),
        (lambda i, o: nn.Sequential(nn.Linear(i, o), nn.LogSoftmax(1)), {}, "ends in a logsoftmax"),
        (
            lambda i, o: nn.Sequential(
                nn.Linear(i, 4), nn.TransformerEncoderLayer(4, 1, 8), nn.Linear(4, o)
            ),
            {},
            "other events in its batch",
        ),
        (
            lambda i, o: nn.Sequential(
                nn.BatchNorm1d(i, track_running_stats=False), nn.Linear(i, o)
            ),
            {},
            "other events in its batch",
        ),
        (
            lambda i, o: Odd(i, o, lambda _, x: nn.functional.dropout(x)),
            {},
            "random even in eval mode",
        ),
        (lambda i, o: Odd(i, o, lambda odd, x: x @ odd.unsaved), {}, "state_dict lacks"),
        (lambda i, o: Odd(i, o, lambda _, x: x.log()), {}, "gives NaN"),
        (Squashed, {}, "ends in a sigmoid"),
        (lambda i, o: nn.Linear(i, 2), {}, r"shape \(64, 1\)"),
        (
            lambda i, o: nn.Linear(i, o).requires_grad_(False),
            {},
            "no parameter that can be trained",
        ),
        (lambda i, o: "a network", {}, "has to be a torch.nn.Module"),
        (lambda i, o, width: None, {}, "needs the key 'width'"),
        (mlp, {"widht": 3}, "Did you mean 'width'"),
        (mlp, {"width": 2.5}, "a whole number"),
        (nn.Linear(2, 1), {}, "takes the numbers of inputs and outputs"),
    ],
)
def test_a_wrong_module_is_refused(make, keys, message):
    with pytest.raises(hepnn.HepnnError, match=message):
        trained(make, model={"type": "mine", **keys})


def test_a_module_that_changed_after_training_is_refused():
    trained()
    hepnn.register_model("mine")(lambda i, o, width: mlp(i, o, width=width, activation=nn.ReLU))
    with pytest.raises(hepnn.HepnnError, match="its code has changed"):
        hepnn.load("run")


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("model", "DNN"),
        ("function", "sum"),
        ("function", "fabs"),
        ("function", "Abs"),
        ("reader", ".root"),
        ("reader", "tsv"),
    ],
)
def test_built_in_names_stay(kind, name):
    with pytest.raises(hepnn.HepnnError, match="built-in"):
        getattr(hepnn, f"register_{kind}")(name)(mlp)


def test_registered_code_reaches_other_processes(cluster):
    factor = 2
    hepnn.register_function("scaled")(lambda x: factor * x)
    keys = {"inputs": ["scaled(x)", "y"], "split": {"folds": 2}}
    run = trained(
        lambda i, o, width=4: nn.Sequential(nn.Linear(i, width), nn.Linear(width, o)), **keys
    )
    workflow = two_blobs(model="mine", train={"steps": 80}, **keys)
    assert hepnn.train(workflow, "dask", scheduler=cluster).metrics["test"]["auc"] == pytest.approx(
        run.metrics["test"]["auc"], abs=1e-3
    )
    scanned = hepnn.scan(workflow | {"scan": {"model.width": [2, 3]}}, scheduler=cluster)
    assert [point["parameters"] for point in scanned.metrics["points"]] == [9, 13]
    Path("predictor").write_bytes(pickle.dumps(run.predictor))
    script = (
        "import pickle; print(pickle.load(open('predictor', 'rb')).predict('s.root')['score'][0])"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert float(printed) == pytest.approx(run.scores("signal")["score"][0], abs=1e-5)


def test_functions_take_and_give_numbers_lists_and_particles():
    events = jets(50)
    hepnn.register_function("power_of")(lambda x, exponent=2: x**exponent)
    hepnn.register_function("total")(lambda x: ak.sum(x.pt, axis=1))
    hepnn.register_function("leading")(lambda x, count: x[:, :count])
    hepnn.register_function("both")(lambda a, b: a + b)

    @hepnn.register_function("doubled")
    def in_place(x):
        x *= 2
        return x

    for ours, built_in in {
        "power_of(rho, exponent=3)": "rho^3",
        "sum(power_of(Jet_pt))": "sum(Jet_pt^2)",
        "power_of(Jet_pt[3])": "Jet_pt[3]^2",
        "total(Jet)": "sum(Jet.pt)",
        "both(Jet[0], Jet[1]).mass": "(Jet[0] + Jet[1]).mass",
        "sum(both(Jet, Jet).pt)": "2 * sum(Jet.pt)",
        "doubled(rho) + rho": "3 * rho",
        "sum(leading(Jet, 2).pt)": "sum(Jet[:2].pt)",
    }.items():
        np.testing.assert_allclose(
            *(np.array(value(text, events), float) for text in (ours, built_in)), rtol=1e-6
        )
    for function, message in (
        (np.mean, "one value for each"),
        (lambda x: x[1:], "one value for each"),
        (lambda x: x.pt, "AttributeError"),
        (lambda x: x / x.max(), "among other events"),
        (lambda x: x + np.random.default_rng().random(len(x)), "among other events"),
    ):
        hepnn.register_function("wrong")(function)
        with pytest.raises(hepnn.HepnnError, match=message):
            value("wrong(rho)", events)


def test_changed_code_is_never_served_from_the_cache():
    workflow = two_blobs(select="kept(x) > 0")
    np.savez("b.npz", **blob(seed=2))
    workflow["samples"]["background"] = "b.npz"
    counts = []
    for number, (sign, events) in enumerate([(1, 600), (-1, 600), (-1, 300)]):
        hepnn.register_function("kept")(lambda x, sign=sign: sign * x)
        hepnn.register_reader("npz")(
            lambda path, n=events: {k: x[:n] for k, x in np.load(path).items()}
        )
        counts.append(
            [s["events"] for s in hepnn.train(workflow, str(number)).metrics["samples"].values()]
        )
    signal, background = blob(shift=1, seed=1)["x"], blob(seed=2)["x"]
    assert counts == [
        [sum(signal > 0), sum(background > 0)],
        [sum(signal < 0), sum(background < 0)],
        [sum(signal < 0), sum(background[:300] < 0)],
    ]


def test_a_new_task_is_one_class_and_one_registration():
    class Pinball(Distance):
        def distance(self, residuals):
            return torch.maximum(0.1 * residuals, -0.9 * residuals)

    @hepnn.register_task("quantile")
    class Quantile(Regress):
        def objective(self, targets):
            return replace(super().objective(targets), loss=Pinball)

    workflow = {
        "samples": {"a": blob(8000)},
        "task": "quantile",
        "inputs": ["x"],
        "targets": {"t": "2 * x + y"},
    }
    run = hepnn.train(
        workflow | {"model": {"hidden": [8]}, "train": {"steps": 400}, "split": {"test": 0.2}}
    )
    predicted = hepnn.load(run).predict({"x": np.array([-1.0, 1.0]), "event": np.arange(2)})["t"]
    assert predicted == pytest.approx(np.array([-2, 2]) + norm.ppf(0.9), abs=0.15)
    assert run.metrics["task"] == "quantile"
    assert "Residuals" in run.report().read_text(encoding="utf-8")


def test_a_new_extension_is_one_class_and_one_registration():
    @hepnn.register_extension("blind_to")
    class BlindTo(Extension):
        """Ignores the events with a negative value of an expression, and the second input."""

        def columns(self):
            return {("train", "extensions", "blind_to"): [self.settings]}

        def fit_weights(self, table, weight, rows):
            return lambda other: other.values["blind_to"][:, 0] > 0

        def after_step(self, learner, step):
            next(learner.network.parameters())[:, 1] = 0

        def metrics(self, held_out):
            return held_out.metric(held_out.splits.test, held_out.scores[held_out.splits.test])

        @classmethod
        def tables(cls, own, metric):
            return [ReportTable("Its own section", [metric], [[str(own[metric])]])]

    workflow = two_blobs(train={"steps": 200, "averaging": 0, "extensions": {"blind_to": "x + 10"}})
    run = hepnn.train(workflow)
    assert run.metrics["blind_to"]["auc"] == pytest.approx(norm.cdf(0.5**0.5), abs=0.03)  # x alone
    assert "Its own section" in run.report().read_text(encoding="utf-8")
    with pytest.raises(hepnn.HepnnError, match="Did you mean 'blind_to'"):
        hepnn.train(two_blobs(train={"extensions": {"blindto": 1}}), "other")


def test_a_function_that_changed_after_training_is_refused():
    hepnn.register_function("hard")(lambda jets: jets[jets.btag > 0.3])
    workflow = {
        "samples": {
            "signal": jets(300, 80, 1),
            "background": {"arrays": jets(300, 40, 2), "defaults": {"scale": 1}},
        },
        "particles": {"jets": {"from": "Jet", "attributes": ["btag"]}},
        "select": "rho > 0.9",
        "inputs": ["hard(jets)"],
    }
    run = hepnn.train(workflow | {"model": {"nodes": 4}, "train": {"steps": 20}})
    assert run.predictor.description.layout.groups[0].attributes == ("btag",)
    hepnn.register_function("hard")(lambda particles: particles[~(particles.btag <= 0.3)])
    hepnn.load(run)
    hepnn.register_function("hard")(lambda jets: jets[jets.btag > 0.4])
    with pytest.raises(hepnn.HepnnError, match="its code has changed"):
        hepnn.load(run)


def test_a_network_needs_to_handle_only_the_events_that_there_are():
    @hepnn.register_model("mean")
    class Mean(hepnn.plugins.Network):
        def __init__(self, layout, outputs):
            super().__init__(layout, outputs)
            self.layer = nn.Linear(1, outputs)

        def forward(self, batch):
            return self.layer(batch["Jet"][..., :1].log().nanmean(1) - 4)

    samples = {"signal": jets(300, 200, 1), "background": jets(300, 10, 2)}
    run = hepnn.train(
        {
            "samples": samples,
            "select": "count(Jet) > 0",
            "inputs": ["Jet"],
            "model": "mean",
            "train": {"steps": 300},
        }
    )
    assert run.metrics["test"]["auc"] > 0.95


CELL = """
import hepnn
from torch import nn
from helper import last
SLOPE = {slope}
class Net(nn.Linear):  # {comment}
    def forward(self, x):
        return last(super().forward(SLOPE * x.{step}()))
hepnn.register_model("mine")(lambda inputs, outputs: Net(inputs, outputs))
"""


@pytest.mark.parametrize(
    "edit", [{"comment": "new"}, {"slope": 2}, {"step": "sin"}, {"helper": "-x"}]
)
def test_no_training_goes_on_from_the_checkpoints_of_other_code(edit, monkeypatch):
    def attempt(helper="x", **changes):
        module = ModuleType("helper")
        module.__file__ = str(Path("helper.py").absolute())
        monkeypatch.setitem(sys.modules, "helper", module)
        exec(f"def last(x): return {helper}", vars(module))
        exec(
            CELL.format(**{"slope": 1, "comment": "", "step": "tanh"} | changes),
            {"__name__": "__main__"},
        )
        folds = set()

        def interrupt(validation):
            folds.add(validation.fold)
            if validation.fold == 1:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            hepnn.train(two_blobs(model="mine"), callbacks=[interrupt])
        return folds

    assert attempt() == {0, 1}
    assert attempt(**edit) == ({1} if "comment" in edit else {0, 1})


def test_a_frozen_batch_norm_keeps_its_statistics():
    run = trained(
        lambda i, o: nn.Sequential(nn.BatchNorm1d(i).requires_grad_(False), nn.Linear(i, o))
    )
    assert run.predictor.networks[0].network.module[0].running_var.tolist() == [1, 1]


def test_a_reader_that_shuffles_is_refused():
    np.savez("b.npz", **blob())
    hepnn.register_reader("npz")(
        lambda path: {"x": np.random.default_rng().permutation(np.load(path)["x"])}
    )
    with pytest.raises(hepnn.HepnnError, match="keep the file's order"):
        hepnn.train(two_blobs(samples={"signal": "b.npz", "background": blob()}, inputs=["x"]))


def test_a_constant_score_shows_no_separation():
    run = trained(lambda i, o: Odd(i, o, lambda _, x: 0 * x), split={"test": 0.5})
    assert "shows no separation" in run.metrics["warnings"][0]
