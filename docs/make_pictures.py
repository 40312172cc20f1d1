"""Trains the manual's examples and puts their plots into docs/images.

It also prints the results that the pages quote. With a folder as its argument it keeps the runs
there, and doesn't train them again. HEPNN_TEST_DATA names the folder of public files.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

DOCS = Path(__file__).resolve().parent
# For a workflow file, or a page's first workflow: {its plot: the picture's name}.
PICTURES = {
    "../workflows/quickstart.yaml": {
        name: name for name in ("yields", "roc", "overtraining", "importance", "loss")
    },
    "classification.md": {"confusion": "confusion"},
    "regression.md": {"residuals_mass": "residuals"},
    "../workflows/hadronic_tops.yaml": {"purity": "assignment"},
    "../workflows/four_leptons.yaml": {
        "control1_Higgs_mass": "four_lepton_mass",
        "../fit/plots/prefit_peak": "four_lepton_prefit",
        "../fit/plots/ranking": "four_lepton_ranking",
    },
    "anomalies.md": {"yields": "anomalies"},
    "../workflows/w_jet_images.yaml": {
        "images0_jet_constituents": "jet_images",
        "spectator0_jet_mass": "sculpting",
    },
}


def train(source: Path, scratch: Path) -> Path:
    if source.suffix == ".md":
        text = re.findall(r"```yaml\n(.*?)```", source.read_text(encoding="utf-8"), re.S)[0]
        source = scratch / f"{source.stem}.yaml"
        source.write_text(text, encoding="utf-8")
    run = scratch / source.stem
    if source.stem == "four_leptons":
        shutil.copytree(
            Path(os.environ["HEPNN_TEST_DATA"], "cms-four-lepton"), scratch, dirs_exist_ok=True
        )
        source = Path(shutil.copy(source, scratch))
    command = [sys.executable, "-m", "hepnn", "train", source, "--output", run, "--resume"]
    # The last digits depend on the number of threads.
    subprocess.run(command, check=True, cwd=scratch, env=os.environ | {"OMP_NUM_THREADS": "1"})
    if run.name == "four_leptons":
        subprocess.run([*command[:3], "fit", run, "--overwrite"], check=True)
    return run


def screenshot(page: Path, output: Path) -> Path:
    options = ["--headless", "--hide-scrollbars", "--window-size=1170,775"]
    options += ["--no-sandbox"] * (os.geteuid() == 0)  # chromium refuses root otherwise
    subprocess.run(["chromium", *options, f"--screenshot={output}", page.as_uri()], check=True)
    return output


def store(picture: Path, name: str) -> None:
    """With a palette, which makes the file several times smaller."""
    image = Image.open(picture).convert("RGB")
    image = image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    image.save(DOCS / "images" / f"{name}.png", optimize=True)


def main(scratch: Path) -> None:
    for folder in (scratch, DOCS / "images"):
        folder.mkdir(exist_ok=True)
    for source, names in PICTURES.items():
        run = train(DOCS / source, scratch)
        for plot, name in names.items():
            store(run / "plots" / f"{plot}.png", name)
    store(screenshot(scratch / "quickstart/report.html", scratch / "report.png"), "report")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if sys.argv[1:] else temporary).resolve())
