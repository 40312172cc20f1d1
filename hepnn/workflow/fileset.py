"""Turns the datasets of a coffea fileset into samples."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from hepnn.core.errors import WorkflowError, at, suggestion
from hepnn.workflow.json_files import read_json
from hepnn.workflow.section import Section, Text, Texts
from hepnn.workflow.validation import validated

_SPELLINGS = {
    "cross_section": ("crosssection", "xsec", "xs", "xsection"),
    "sum_of_weights": ("sumofweights", "sumw", "sumweights", "geneventsumw", "sumgenweights"),
    "luminosity": ("luminosity", "lumi"),
    "process": ("process",),
    "label": ("label",),
}
"""Of a sample's keys among the metadata, in lower case and without underscores."""
MOST_LUMINOSITY = 5000  # in 1/fb; more than that is in 1/pb


class Fileset(Section):
    """Datasets in coffea's format, each of which becomes a sample. The path alone will do,
    and so will the fileset itself."""

    file: Text
    """The JSON file, relative to the workflow file."""
    datasets: Texts = ["*"]
    """Those to take, as names or globs."""

    @classmethod
    def expand(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"file": given}


def with_fileset(workflow: dict[str, Any], folder: Path) -> dict[str, Any]:
    """An entry of `samples` without files of its own adds keys to the datasets that it matches."""
    with at("fileset"):
        datasets, folder = _datasets(workflow["fileset"], folder.absolute())
    given = workflow.get("samples") or {}
    if not isinstance(given, dict):
        raise WorkflowError(f"expected keys with values, but got {given!r:.60}", key=("samples",))
    added: dict[str, dict[str, Any]] = {name: {} for name in datasets}
    others = {}
    for pattern, keys in given.items():
        if not isinstance(keys, dict) or keys.keys() & {"files", "generate", "arrays"}:
            others[pattern] = keys
            continue
        with at("samples", pattern):
            for name in _matching(str(pattern), added):
                maps: list[Any] = [own.get("scale_factors") for own in (added[name], keys)]
                added[name] |= keys
                if all(isinstance(each, dict) for each in maps):
                    added[name]["scale_factors"] = {k: x for own in maps for k, x in own.items()}
    with at("fileset"):
        samples = {n: _sample(n, datasets[n], keys, folder) for n, keys in added.items()}
    return workflow | {"fileset": None, "samples": samples | others}


def _datasets(given: Any, folder: Path) -> tuple[dict[str, Any], Path]:
    """By the names of their samples, and the folder that their paths count from."""
    patterns = ["*"]
    if not isinstance(given, dict) or given.keys() & Fileset.model_fields.keys():
        fileset = validated(Fileset, given)
        path, patterns = folder / Path(fileset.file).expanduser(), fileset.datasets
        given, folder = read_json(str(path)), path.parent
        if not isinstance(given, dict):
            raise WorkflowError(f"{path} isn't a fileset, which maps each dataset to its files")
    chosen = {name for pattern in patterns for name in _matching(pattern, given)}
    # A sample names a folder, and CMS's datasets are /primary/campaign/tier.
    datasets = {name.strip("/").replace("/", "_"): x for name, x in given.items() if name in chosen}
    if len(datasets) < len(chosen):
        raise WorkflowError("two datasets' names differ only in their slashes")
    return datasets, folder


def _matching(pattern: str, names: Mapping[str, Any]) -> list[str]:
    if not (found := [name for name in names if name == pattern or fnmatchcase(name, pattern)]):
        raise WorkflowError(f"the fileset has no '{pattern}'. {suggestion(pattern, names)}")
    return found


def _sample(name: str, dataset: Any, given: dict[str, Any], folder: Path) -> dict[str, Any]:
    dataset = dataset if isinstance(dataset, dict) else {"files": dataset}
    files, metadata = dataset.get("files"), dataset.get("metadata") or {}
    if not files or not isinstance(files, dict | list) or not isinstance(metadata, dict):
        raise WorkflowError(f"the dataset '{name}' needs 'files', and 'metadata' as a mapping")
    metadata = {key.lower().replace("_", ""): value for key, value in metadata.items()}
    if (variation := metadata.get("variation") or "nominal") != "nominal":
        raise WorkflowError(
            f"'{name}' is the variation '{variation}', and would add to the nominal yield. Choose "
            "the nominal ones with 'datasets', and give its files under 'variations'"
        )
    trees = {
        each.get("object_path") if isinstance(each, dict) else each
        for each in (files.values() if isinstance(files, dict) else [dataset.get("treename")])
    }
    if len(trees) > 1:
        raise WorkflowError(f"the files of '{name}' name different trees")
    paths = [path if "://" in path else str(folder / path) for path in map(str, files)]
    sample = {"files": paths, "tree": trees.pop()}
    for key, spellings in _SPELLINGS.items():
        sample[key] = next((metadata[each] for each in spellings if each in metadata), None)
    flags = [str(metadata.get(key)).lower() for key in ("isdata", "ismc")]
    if flags[0] in ("true", "1") or flags[1] in ("false", "0") or given.get("use") == "data":
        sample |= {"use": "data", "cross_section": None, "sum_of_weights": None}
        # So that a glob over all datasets can give the simulation its corrections.
        given = {key: x for key, x in given.items() if key != "scale_factors"}
    sample |= given
    if isinstance(sample["luminosity"], int | float) and sample["luminosity"] > MOST_LUMINOSITY:
        raise WorkflowError(
            f"the luminosity of '{name}', {sample['luminosity']:g}, looks like 1/pb. Give it in "
            "1/fb under 'samples'"
        )
    return sample
