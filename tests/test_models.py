import math

import numpy as np
import pytest
import torch
from events import REPOSITORY, cli, jets, ntuple

import hepnn
from hepnn.features import cartesian, invariant_mass
from hepnn.models import CNN, DNN, LSTM, Group, Image, Interaction, Layout, Siamese
from hepnn.models.convolutions import BLOCKS
from hepnn.models.invariants import Polar, pair_mass
from hepnn.models.jet_images import jet_image


def example(size, rows=40, seed=0):
    """A layout and a batch with a number, a transverse particle, and lists of any length."""
    random = torch.Generator().manual_seed(seed)

    def particles(count, attributes):
        x = torch.rand(rows, count, 4 + attributes, generator=random)
        return x * torch.tensor([90, 3, 2 * math.pi, 9] + [1] * attributes) - torch.tensor(
            [-5, 1.5, math.pi, 0] + [0] * attributes
        )

    listed, met = particles(size, 1), particles(1, 0) * torch.tensor([1, 0, 1, 0])
    listed[torch.arange(size) >= (torch.arange(rows) % (size + 1))[:, None]] = math.nan
    groups = (Group("met", momentum="transverse"), Group("jets", size, ("btag",), is_list=True))
    return Layout(("rho",), groups), {
        "features": torch.rand(rows, 1, generator=random),
        "met": met,
        "jets": listed,
    }


def built(kind, layout, batch, outputs=1, **options):
    torch.manual_seed(0)
    network = kind(layout, outputs, **options)
    with torch.no_grad():
        network.calibrate(batch)
    return network.eval()


def turned(batch, angle):
    result = {name: x.clone() for name, x in batch.items()}
    for name in ("met", "jets"):
        result[name][..., 2] = (result[name][..., 2] + angle + math.pi) % (2 * math.pi) - math.pi
    return result


@pytest.mark.parametrize("size", [2, 6, 15, 100])
def test_interaction_ignores_order_and_azimuth(size):
    layout, batch = example(size, rows=110)
    network = built(Interaction, layout, batch)
    scores = network(batch)
    assert scores.std() > 1e-3
    torch.testing.assert_close(
        network(batch | {"jets": batch["jets"][:, torch.randperm(size)]}), scores, atol=1e-5, rtol=0
    )
    torch.testing.assert_close(network(turned(batch, 2.2)), scores, atol=1e-4, rtol=0)


def test_a_target_particle_turns_with_the_event():
    layout, batch = example(4)
    network = built(
        Interaction, Layout(layout.numbers, layout.groups, vectors=(0,)), batch, outputs=4
    )
    px, py, *rest = network(batch).T
    torch.testing.assert_close(
        network(turned(batch, math.pi / 2)), torch.stack([-py, px, *rest], 1), atol=1e-5, rtol=0
    )


NETWORKS = [
    (DNN, {}),
    (DNN, {"hidden": [8]}),
    (Siamese, {}),
    (Siamese, {"shared": False}),
    (Interaction, {}),
    (LSTM, {}),
    (LSTM, {"bidirectional": True, "depth": 2}),
    *((CNN, {"block": name}) for name in BLOCKS),
]


@pytest.mark.parametrize("size", [5, 40])
@pytest.mark.parametrize(("kind", "options"), NETWORKS)
def test_scores_depend_on_neither_batch_nor_padding(kind, options, size):
    layout, batch = example(size)
    network = built(kind, layout, batch, **options)
    scores = network(batch)
    scores.sum().backward()
    assert all(p.grad.isfinite().all() for p in network.parameters() if p.grad is not None)
    for row in (0, 1, 2, 4):  # as many jets as its number
        alone = {name: x[row : row + 1] for name, x in batch.items()}
        alone["jets"] = alone["jets"][:, : max(row, 1)]
        torch.testing.assert_close(network(alone)[0], scores[row], atol=1e-5, rtol=0)


def test_siamese_can_be_exactly_symmetric():
    a, b = torch.rand(2, 30, 1, 4)
    layout, batch = Layout(groups=(Group("a"), Group("b"))), {"a": a, "b": b}
    for symmetric in (True, False):
        network = built(Siamese, layout, batch, symmetric=symmetric)
        assert torch.equal(network(batch), network({"a": b, "b": a})) == symmetric


def test_hidden_is_exactly_that_stack():
    network = DNN(Layout(("x", "y", "z")), 3, hidden=[25])
    assert sum(p.numel() for p in network.parameters()) == 3 * 25 + 25 + 25 * 3 + 3


def test_pair_mass_in_float32_does_not_cancel():
    a, b = np.float32([[500, 2.4, 1.0, 0.10566], [400, 2.4005, 1.0005, 0.10566]])
    ours = pair_mass(Polar.of(torch.tensor(a)), Polar.of(torch.tensor(b))).item()
    assert ours == pytest.approx(invariant_mass(cartesian(*a), cartesian(*b)), rel=1e-5)


def test_a_jet_image_is_the_same_however_the_jet_lies():
    offsets, pt = (
        torch.tensor([[0, 0], [0.3, 0.1], [-0.1, 0.2], [0.4, 0.3]]),
        torch.tensor([60.0, 25, 10, 5]),
    )

    def image(matrix, eta, phi):
        x, y = (offsets @ torch.tensor(matrix)).T
        particles = torch.stack(
            [pt, x + eta, (y + phi + math.pi) % (2 * math.pi) - math.pi, 0 * pt], -1
        )
        return jet_image(particles[None], Group("c", 4, is_list=True), 16, 1.6, ["pt", "count"])

    plain = image([[1.0, 0], [0, 1]], 0, 0)
    assert plain.sum((2, 3))[0].tolist() == pytest.approx([1, 4])
    torch.testing.assert_close(image([[0.6, 0.8], [0.8, -0.6]], 1.5, 3.1), plain, atol=1e-4, rtol=0)


def test_each_view_has_its_tower_unless_shared():
    layout, batch = (
        Layout(images=(Image("a", 9, 40), Image("b", 9, 40))),
        dict(zip("ab", torch.rand(2, 5, 9, 40), strict=True)),
    )
    assert [len(built(CNN, layout, batch, shared=shared).towers) for shared in (False, True)] == [
        2,
        1,
    ]
    assert built(CNN, layout, batch, outputs=3, shared=True)(batch).shape == (5, 3)


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("kind", ["dnn", "siamese", "interaction", "lstm", "cnn"])
def test_only_the_type_changes(kind):
    signal = jets(1000, scale=150, seed=1)
    workflow = {
        "samples": {"signal": signal, "b": jets(1000, seed=2)},
        "particles": {"jets": {"from": "Jet", "attributes": ["btag"], "max": 6}},
        "inputs": ["jets", "rho"],
        "split": {"test": 0.4},
        "train": {"steps": 50},
    }
    run = hepnn.train(workflow, overrides=[f"model.type={kind}"])
    assert run.metrics["test"]["auc"] > 0.75
    scores = ntuple(run.path / "ntuples/signal/signal.root").score.to_numpy()
    assert np.isfinite(scores).all()
    again = hepnn.load(run.path).predict({name: x[:7] for name, x in signal.items()})
    np.testing.assert_allclose(again["score"], scores[:7], atol=1e-5)


@pytest.mark.parametrize("kind", [Siamese, Interaction, LSTM, CNN])
def test_single_particles_suit_every_network(kind):
    _, batch = example(3)
    batch["jets"] = batch["jets"][:, :1]
    groups = (Group("met", momentum="transverse"), Group("jets", 1, ("btag",)))
    scores = built(kind, Layout(("rho",), groups, gaps=("jets",)), batch)(batch)
    assert scores.isfinite().all()
    assert scores.std() > 0


def test_toy_workflows_and_their_comparison():
    for name, least in (("toy_neutrinos", 0.7), ("toy_muons", 0.8)):
        run = hepnn.train(REPOSITORY / f"workflows/{name}.yaml", overrides=["train.epochs=2"])
        assert run.metrics["test"]["auc"] > least
        assert run.metrics["warnings"] == []
    assert (run.path.parent / "toy_neutrinos/plots/images1_side.png").exists()
    status, text, _ = cli("compare", "runs/toy_neutrinos", "runs/toy_muons")
    assert (status, "lstm" in text) == (0, True)
    assert "same events" in (run.path.parent / "comparison/report.html").read_text(encoding="utf-8")


def test_jets_from_pythia_get_a_score_each():
    sizes = [f"samples.{name}.generate.events=400" for name in ("w", "qcd")]
    run = hepnn.train(
        REPOSITORY / "workflows/w_jet_images.yaml",
        overrides=[*sizes, "train.steps=60", "train.reweight={jet.pt: 3}"],
    )
    assert run.metrics["test"]["auc"] > 0.6
    assert str(ntuple(run.path / "ntuples/w/w.root").score.type) == "400 * var * float32"
    assert (run.path / "plots/spectator0_jet_mass.png").exists()
