"""Copies one of the workflows that come with hepnn, and the sample files that it names."""

import hashlib
import os
import re
from importlib.util import find_spec
from pathlib import Path

from hepnn.core.errors import HepnnError, suggestion
from hepnn.core.publishing import FOREIGN, protect

_SAMPLE = re.compile(r"\.\./data-samples/([\w.]+)")
_EARLIER_RUN = re.compile(r"\.\./runs/(\w+)")
# How the SHA-256 starts of each file that earlier releases copied.
_EARLIER = """
    c2960bca4341 206f77e8c395 15f6d568649d e4a28c2c0ffb b096857b0c9a e2294ebd1f73 676e15a08b48
    0fbe23cb53b2 92c837a26b82 7b566b35fd46 ff9da252f8cc 85f9390e83e3 1135b726ab81 feefda6c0dae
    d2f6be7e8442 839b030def03 053d13cff315 529b7050409b 6d9a18b8535c dcb78ea90b3a 7af0cef2187b
    340973aa727c 8f409e2e8f14 beb11de64bc3 1960fd0d51e1 66e7b5fac4a6 a829176811f9 ff97216be156
"""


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


def example(name: str, folder: str | os.PathLike[str] = ".", *, overwrite: bool = False) -> Path:
    """Copy an example workflow with its sample files, as `hepnn example` does.

    Args:
        name: Such as `quickstart`. `hepnn example` lists them.
        folder: Where to put it.
        overwrite: Replace an unedited copy there.

    Returns:
        The workflow's path.

    Examples:
        >>> import hepnn
        >>> hepnn.example("quickstart", "copy").name
        'quickstart.yaml'
    """
    known = examples()
    name = name.removesuffix(".yaml").lower()
    name = name if name in known else next((n for n in known if Path(n).name == name), name)
    if name not in known:
        raise HepnnError(f"there is no example '{name}'. {suggestion(name, known)}")
    files = {}
    for own in (*_EARLIER_RUN.findall(known[name]), name):
        workflow = Path(folder, f"{Path(own).name}.yaml")
        text = _SAMPLE.sub(r"data/\1", known[own]).replace(f"workflows/{own}.yaml", workflow.name)
        # A workflow that is only needed here may have been copied already.
        if own == name or not workflow.exists():
            files[workflow] = _EARLIER_RUN.sub(r"runs/\1", text).encode()
    for sample in _SAMPLE.findall(known[name]):
        target, content = (
            Path(folder, "data", sample),
            (_shipped() / "data-samples" / sample).read_bytes(),
        )
        if not (target.is_file() and target.read_bytes() == content):
            files[target] = content

    def objection(path: Path) -> str | None:
        content = path.read_bytes()
        earlier = hashlib.sha256(content).hexdigest()[:12] in _EARLIER.split()
        return None if earlier or content == files[path] else FOREIGN

    for file in protect(files, [], overwrite, objection):
        with file.staged() as partial:
            partial.write_bytes(files[file.path])
    return workflow


def next_commands(workflow: Path) -> list[list[str]]:
    """What to run for a copied example: first the runs that it builds on."""
    text, folder = workflow.read_text(encoding="utf-8"), workflow.parent
    earlier = [
        ["train", str(folder / f"{name}.yaml"), "--output", str(folder / "runs" / name)]
        for name in re.findall(r": runs/(\w+)", text)
    ]
    return [*earlier, ["scan" if "\nscan:" in text else "train", str(workflow)]]
