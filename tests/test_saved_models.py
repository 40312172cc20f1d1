"""Models saved by released versions open, and score the same.

`PYTHONPATH=tests python tests/test_saved_models.py` saves those that are missing.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from events import jets

import hepnn
from hepnn.store.model import FORMAT

SAVED = Path(__file__).parent / "saved"
SMALL = {"hidden": [4]}
MODELS = {
    "dnn": {"type": "dnn", "nodes": 4, "members": 2, "features": "polar"},
    "plain": {"type": "dnn", **SMALL},
    "siamese": {"type": "siamese", "particle_hidden": [4], **SMALL},
    "interaction": {"type": "interaction", "nodes": 4, "depth": 1, **SMALL},
    "crowded": {"type": "interaction", "nodes": 4, "depth": 1, **SMALL},
    "lstm": {"type": "lstm", "nodes": 4, "bidirectional": True, **SMALL},
    "cnn": {"type": "cnn", "filters": [4], "pixels": 8, **SMALL},
    "autoencoder": {"type": "autoencoder", "latent": 2, "write_latent": True, **SMALL},
    "bdt": {"type": "bdt", "trees": 8, "depth": 3},
    "bag": {"type": "dnn", "ensemble": 2, "activation": "prelu", "features": "polar", **SMALL},
}


@pytest.mark.parametrize(
    "folder", sorted(SAVED.glob("*/*")), ids=lambda path: "-".join(path.parts[-2:])
)
def test_a_saved_model_scores_as_it_did(folder):
    recorded = json.loads((folder / "recorded.json").read_text())
    result = hepnn.load(folder).predict(recorded["events"])
    assert result["fold"].tolist() == recorded["fold"]
    for name in recorded.keys() - {"events"}:
        np.testing.assert_allclose(result[name], recorded[name], atol=1e-5)


def test_the_current_format_is_recorded():
    assert {path.name for path in (SAVED / f"format{FORMAT}").iterdir()} == set(MODELS)


if __name__ == "__main__":
    for name, model in MODELS.items():
        if (SAVED / f"format{FORMAT}" / name).exists():
            continue
        mean = 28 if name == "crowded" else 2
        tables = [jets(400, scale, seed, mean) for seed, scale in enumerate((80, 40))]
        if name == "plain":  # its folds come from the inputs' branches
            tables = [{key: x for key, x in table.items() if key != "event"} for table in tables]
        workflow = {
            "samples": dict(zip("sb", tables, strict=True)),
            "particles": {"jets": {"from": "Jet", "attributes": ["btag"], "max": mean + 1}},
            "inputs": ["jets", "rho"],
            "model": model,
            "train": {} if name == "bdt" else {"steps": 60},
            "split": {"folds": 2},
        }
        with tempfile.TemporaryDirectory() as scratch:
            run = hepnn.train(workflow, Path(scratch, "run"))
            folder = shutil.copytree(run.path / "model", SAVED / f"format{FORMAT}" / name)
        events = {key: x[:6].tolist() for key, x in tables[0].items()}
        result = {key: x.tolist() for key, x in run.predictor.predict(events).items()}
        (folder / "recorded.json").write_text(json.dumps({"events": events, **result}))
