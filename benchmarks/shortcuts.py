"""What each way around torch's and glibc's usual ones gains on a whole command.

One that gains less than 1.3 times should go. A plugin file switches each off in turn.
"""

import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import nanoaod
from harness import HEPNN, HERE, heading, in_turn, row

IMPORTS = """
from hepnn.core import parallel
from hepnn.models import shortcuts
from hepnn.training import dense, devices
"""


def command(*words):
    subprocess.run([HEPNN, *map(str, words), "--overwrite"], check=True, capture_output=True)


def compare(folder, shortcut, job, switch, *words):
    for name, text in (("on", ""), ("off", switch)):
        (folder / f"{name}.py").write_text(IMPORTS + text)
    plugins = (folder / "on.py", folder / "off.py")
    on, off = in_turn(*(partial(command, *words, "--plugin", plugin) for plugin in plugins))
    row(shortcut, job, f"{on:.1f}", f"{off:.1f} ({off / on:.2f}×)")


def saved(folder, name, events, **keys):
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps(nanoaod.classifier(nanoaod.written(folder, events), **keys)))
    return path


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    heading("Seconds for a whole command", "Shortcut", "Command", "With", "Without")
    small = ["train", HERE.parent / "workflows/size_study/squares.yaml", "--preset=paper"]
    small += ["--set=train.epochs=60", "-o", folder / "small"]
    job = "`train`, 3-100-3 with Adam for 60,000 steps"
    compare(folder, "Hand-written gradients", job, "dense.suits = lambda _: False", *small)

    keys = {"inputs": ["muons", "jets"], "train": {"steps": 150}, "split": {"test": 0.2}}
    particles = ["train", saved(folder, "particles", 20_000, **keys), "-o", folder / "particles"]
    job = "`train`, `interaction` for 150 steps"
    switch = "devices.cpu_has_bfloat16 = lambda: False"
    compare(folder, "Asking for the processor's bfloat16", job, switch, *particles)
    scoring = [
        "predict",
        folder / "particles",
        nanoaod.written(folder, 300_000),
        "-o",
        folder / "a",
    ]
    job = "`predict`, `interaction` on 300,000 events"
    switch = "parallel.reuse_freed_memory = lambda: None"
    compare(folder, "Having glibc keep freed memory", job, switch, *scoring)

    command(
        "train", saved(folder, "numbers", 200_000, train={"steps": 20}), "-o", folder / "numbers"
    )
    scoring = ["predict", folder / "numbers", nanoaod.written(folder, 10**7), "-o", folder / "b"]
    job = "`predict`, `dnn` on 10 million events"
    compare(folder, "oneDNN's matrix products", job, "shortcuts._ONEDNN = False", *scoring)
