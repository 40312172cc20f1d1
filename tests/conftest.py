import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public files."""
    if "HEPNN_TEST_DATA" not in os.environ:
        pytest.skip("HEPNN_TEST_DATA doesn't name the folder of public test files")
    return Path(os.environ["HEPNN_TEST_DATA"]).resolve()


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.setenv("HEPNN_CACHE", str(tmp_path.parent / "cache"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hepnn.core.registry._REGISTERED", {})


@pytest.fixture
def no_report(monkeypatch):
    """Plots take longer than a small training, and have tests of their own."""
    monkeypatch.setattr("hepnn.runs.train.write_report", lambda *_: None)


@pytest.fixture(scope="session")
def cluster():
    """A client of two local worker processes."""
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": "127.0.0.1:0",
        "host": "127.0.0.1",
    }
    with (
        distributed.LocalCluster(**options) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client
