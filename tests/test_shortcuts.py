"""Each way around torch's usual ones gives what those do. The hand-written gradients have their
test in test_training.py."""

import copy
import io

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hepnn.models import shortcuts
from hepnn.training.optim import Adam, Muon, Soap

SIZES = st.sampled_from([1, 9, 130, 257])


@given(SIZES, SIZES, SIZES, st.booleans())
def test_products_are_torchs(rows, inner, columns, transposed):
    random = torch.Generator().manual_seed(rows + inner)
    a, b = (
        torch.randn(rows, inner, generator=random),
        torch.randn(inner, columns + 3, generator=random),
    )
    b = b.T.contiguous().T if transposed else b[:, :-3]
    close = {"atol": 2e-4, "rtol": 1e-4}
    torch.testing.assert_close(shortcuts.product(a, b), a @ b, **close)
    torch.testing.assert_close(
        shortcuts.rectified_product(a, b, torch.empty(rows, b.shape[1])), (a @ b).relu(), **close
    )
    layer = shortcuts.Linear(inner, columns)
    with torch.inference_mode():
        torch.testing.assert_close(
            layer(a), torch.nn.functional.linear(a, layer.weight, layer.bias), **close
        )


def test_bfloat16_is_found_where_torch_lists_it():
    if not hasattr(torch.cpu, "get_capabilities"):
        pytest.skip("this torch has no public list")
    assert shortcuts.cpu_has_bfloat16() == torch.cpu.get_capabilities().get("avx512_bf16", False)


def descend(network, optimizer, steps):
    x = torch.randn(64, 6, generator=torch.Generator().manual_seed(0))

    def loss():
        optimizer.zero_grad()
        (value := (network(x) - x[:, :4].sin()).square().mean()).backward()
        return value

    return [optimizer.step(loss).item() for _ in range(steps)]


def small_network():
    torch.manual_seed(0)
    return torch.nn.Sequential(
        torch.nn.Linear(6, 8, bias=False), torch.nn.Tanh(), torch.nn.Linear(8, 4, bias=False)
    )


def test_adam_is_torchs():
    ours, theirs = small_network(), small_network()
    expected = descend(theirs, torch.optim.Adam(theirs.parameters(), 0.01), 30)
    assert descend(ours, Adam(ours.parameters(), 0.01), 30) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("kind", [Adam, Muon, Soap])
def test_an_optimiser_works_in_a_plain_loop_with_a_scheduler_and_a_saved_state(kind):
    network = small_network()
    optimizer = kind(network.parameters(), lr=0.04)
    assert isinstance(optimizer, torch.optim.Optimizer)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    losses = descend(network, optimizer, 45)
    scheduler.step()
    assert losses[-1] < 0.2 * losses[0]

    torch.save(optimizer.state_dict(), saved := io.BytesIO())
    resumed = kind((twin := copy.deepcopy(network)).parameters())
    resumed.load_state_dict(torch.load(io.BytesIO(saved.getvalue())))
    assert resumed.param_groups[0]["lr"] == 0.02
    assert descend(twin, resumed, 10) == pytest.approx(descend(network, optimizer, 10), rel=1e-5)


def test_soap_takes_no_huge_step_when_its_basis_turns():
    """Nodes that are seldom active leave most directions without a gradient."""
    random, weight = torch.Generator().manual_seed(0), torch.zeros(8, 4)
    optimizer, steps = Soap([weight], lr=1), []
    for _ in range(100):
        active = torch.rand(8, 1, generator=random) < 0.1
        weight.grad, before = active * torch.randn(8, 4, generator=random), weight.clone()
        optimizer.step()
        steps.append((weight - before).norm())
    assert max(steps) < 2 * 32**0.5  # twice that of a sign in each element
