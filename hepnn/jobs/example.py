"""Copies one of the workflows that come with hepnn, and the sample files that it names."""

import os
import re
from importlib.util import find_spec
from pathlib import Path

from hepnn.core.errors import HepnnError, suggestion
from hepnn.core.publishing import protect, staged

_SAMPLE = re.compile(r"\.\./data-samples/([\w.]+)")


def _shipped() -> Path:
    spec = find_spec("hepnn_examples")
    assert spec is not None
    return Path(next(iter(spec.submodule_search_locations or ())))


def examples() -> dict[str, str]:
    """Each one's name and text."""
    folder = _shipped() / "workflows"
    return {
        path.relative_to(folder).with_suffix("").as_posix(): path.read_text(encoding="utf-8")
        for path in sorted(folder.rglob("*.yaml"))
    }


def example(name: str, folder: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
    """Return the workflow's path."""
    known = examples()
    name = name.removesuffix(".yaml").lower()
    name = name if name in known else next((n for n in known if Path(n).name == name), name)
    if name not in known:
        raise HepnnError(f"there is no example '{name}'. {suggestion(name, known)}")
    workflow = Path(folder, f"{Path(name).name}.yaml")
    text = _SAMPLE.sub(r"data/\1", known[name]).replace(f"workflows/{name}.yaml", workflow.name)
    files = {workflow: text.encode()}
    for sample in _SAMPLE.findall(known[name]):
        target, content = (
            Path(folder, "data", sample),
            (_shipped() / "data-samples" / sample).read_bytes(),
        )
        if not (target.is_file() and target.read_bytes() == content):
            files[target] = content
    protect(files, [], overwrite)
    for path, content in files.items():
        with staged(path) as partial:
            partial.write_bytes(content)
    return workflow
