"""Recognises what version 0.2 wrote. It kept no list and sealed nothing, so the content must tell.

What can't be recognised counts as the user's.
"""

import base64
import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from hepnn.core.errors import InputError
from hepnn.readers.base import Source
from hepnn.readers.root import open_local
from hepnn.writers.ntuples import TREE, Origin, file_names

_PICTURE = re.compile(r'<img alt="([^"]*)" src="data:image/png;base64,([^"]*)"><figcaption>')
_MEASUREMENTS = [{"name": "hepnn", "config": {"poi": "mu", "parameters": []}}]
_MALFORMED = (OSError, ValueError, LookupError, TypeError, AttributeError)
_COPYING = 30  # seconds by which a file of a copied run may be newer than the others


def ntuple_origin(path: Path) -> Origin | None:
    if (found := _ntuple(path)) is None:
        return None
    tree, source, branches = found
    if tree != TREE:
        return Origin("generate", source)
    if "fold" not in branches:
        return Origin("features", source)
    weighted = any(name.partition("__")[0] == "weight" for name in branches)
    return Origin("train" if weighted else "predict", source)


def _ntuple(path: Path) -> tuple[str, str, list[str]] | None:
    """The tree's name, the source and the branches."""
    if _was_staged(path):
        with suppress(Exception):  # uproot's errors share no base
            file = open_local(path)
            tree, source = file.keys()[0].removesuffix(";1"), str(file["source"])
            titled = file[tree].title == f"hepnn output for {source}"
            if titled and file.keys() == [f"{tree};1", "source;1"]:
                return tree, source, file[tree].keys()
    return None


def _was_staged(path: Path) -> bool:
    """A ROOT file records the name that it was made under. That of hadd's result is another."""
    with suppress(OSError), path.open("rb") as file:
        return b"\x05TFile\x07partial\x00" in file.read(200)
    return False


def _json(path: Path) -> Any:
    """The content, if the file is laid out as hepnn did it."""
    content = json.loads(text := path.read_text(encoding="utf-8"))
    return content if json.dumps(content, indent=1) == text else None


def is_templates(path: Path) -> bool:
    if not _was_staged(histograms := path.with_name("templates.root")):
        return False
    with suppress(Exception):
        file = open_local(histograms)
        if path == histograms:
            return all(
                re.fullmatch(r"[^/]+;1 TDirectory|.+/.+;1 TH1D", f"{key} {kind}")
                for key, kind in file.classnames().items()
            )
        workspace = _json(path)
        return workspace["measurements"] == _MEASUREMENTS and all(
            _is_unedited(sample, file[f"{channel['name']}/{sample['name']}"])
            for channel in workspace["channels"]
            for sample in channel["samples"]
        )
    return False


def _is_unedited(sample: dict[str, Any], histogram: Any) -> bool:
    return all(
        modifier["type"] in ("staterror", "histosys") or modifier["name"] == "mu"
        for modifier in sample["modifiers"]
    ) and bool(sample["data"] == histogram.values().clip(1e-9).tolist())


def is_export(path: Path) -> bool:
    with suppress(*_MALFORMED):
        manual = _json(path.with_name("inputs.json"))
        folds = [f"fold{k}.onnx" for k in range(len(manual["test_vectors"]["outputs"]))]
        graph = (path if path.name in folds else path.with_name(folds[0])).read_bytes()
        exported = b"pytorch" in graph[:20] and b"scorer." in graph
        known = "hepnn" in manual and path.name in (*folds, "inputs.json")
        return known and exported and b"hepnn export " not in graph
    return False


def run_files(folder: Path) -> tuple[str, list[Path]] | None:
    """The kind of a run's folder, and the files that it was written with."""
    with suppress(*_MALFORMED):
        metrics = json.loads((folder / "metrics.json").read_bytes())
        files, report = [folder / "metrics.json"], list(_report(folder))
        if metrics.keys() == {"runs"} and report:
            return "comparison", _unedited(files, report)
        if "hepnn" not in metrics["versions"] or "fingerprint" not in metrics:
            return None
        if "points" in metrics:
            for trial in (folder / t["folder"] for p in metrics["points"] for t in p["trials"]):
                files += [trial / "trial.json", trial / "workflow.yaml", *_model(trial)]
            return "scan", _unedited(files, [*report, folder / "chosen.yaml"])
        files += _model(folder)
        for name, sample in metrics["samples"].items():
            files += _friends(folder / "ntuples" / name, sample["files"])
        return "training", _unedited(files, [*report, folder / "workflow.yaml"])
    return None


def _report(folder: Path) -> Iterator[Path]:
    """The page holds a copy of each of its plots."""
    with suppress(OSError, ValueError):
        if pictures := _PICTURE.findall((folder / "report.html").read_text(encoding="utf-8")):
            yield folder / "report.html"
        for name, image in pictures:
            png, pdf = (folder / "plots" / f"{html.unescape(name)}.{end}" for end in ("png", "pdf"))
            if png.is_file() and png.read_bytes() == base64.b64decode(image):
                yield png
            if pdf.is_file() and b"Matplotlib" in pdf.read_bytes():
                yield pdf


def _model(run: Path) -> Iterator[Path]:
    with suppress(*_MALFORMED):
        count = json.loads((run / "model/model.json").read_bytes())["folds"]["count"]
        yield run / "model/model.json"
        yield from (run / f"model/fold{k}.safetensors" for k in range(count))


def _friends(folder: Path, nominal: list[str]) -> Iterator[Path]:
    """A training's ntuples have weights, unlike predict's, and the names of their sources."""
    found: dict[str | None, dict[Path, str]] = {}
    for path in folder.glob("*.root"):
        _, source, branches = _ntuple(path) or ("", "", [])
        weights = [name for name in branches if name.partition("__")[0] == "weight"]
        if weights and "fold" in branches:
            variation = None if "weight" in weights else weights[0].partition("__")[2]
            found.setdefault(variation, {})[path] = source
    for variation, sources in found.items():
        texts = list(set(sources.values())) if variation else nominal
        with suppress(InputError):
            names = file_names([_source(text) for text in texts], variation)
            yield from (path for path in sources if path.name in names)


def _source(text: str) -> Source:
    if "/" not in text:  # arrays and generators go by their sample's name
        return Source(text, arrays=())
    named = re.fullmatch(r"(.+/[^/]+\.\w+):([^:.]+)", text)
    return Source(named[1], named[2]) if named else Source(text)


def _unedited(fixed: list[Path], editable: list[Path]) -> list[Path]:
    """All of `fixed`, and those of `editable` that are as old as they are and have no comments."""
    newest = max(path.stat().st_mtime for path in fixed if path.exists())
    return fixed + [
        path
        for path in editable
        if path.is_file() and path.stat().st_mtime < newest + _COPYING
        if not (path.suffix == ".yaml" and re.search(rb"(?m)^\s*#", path.read_bytes()))
    ]
