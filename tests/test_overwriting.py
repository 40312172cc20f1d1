"""hepnn replaces only what it wrote, whatever else is in the folder and whoever else is writing."""

import errno
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, suppress
from pathlib import Path

import pytest
import uproot
from events import REPOSITORY, blob, cli, ntuple, root_program, two_blobs, write
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import hepnn
from hepnn.core.locks import lock
from hepnn.core.progress import Progress
from hepnn.datasets.cache import prune
from hepnn.inference.predict import predict
from hepnn.plots.report import Picture
from hepnn.writers.folders import locked, published

SAVED = REPOSITORY / "tests/saved"
COMMANDS = {
    "train": "train w.yaml -o out",
    "scan": "scan w.yaml -o out",
    "compare": "compare run -o out",
    "predict": "predict run s.root b.root -o out",
    "features": "features w.yaml -o out",
    "generate": "generate made.yaml -o out",
    "templates": "templates run -o out",
    "export": "export run -o out",
    "example": "example quickstart out",
}


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    """Plots, graphs and processes take long, and only the files' names matter here."""

    def picture(_, folder, name, caption):
        folder.mkdir(exist_ok=True)
        (folder / f"{name}.png").write_bytes(b"plot")
        return Picture(name, caption, "", False)

    def report(*arguments):
        (folder,) = (each for each in arguments if isinstance(each, Path))
        (folder / "report.html").write_text("report")
        picture(None, folder / "plots", "roc", "")

    monkeypatch.setattr("hepnn.runs.train.write_report", report)
    monkeypatch.setattr("hepnn.scans.scan.write_report", report)
    monkeypatch.setattr("hepnn.report.comparison.save_picture", picture)
    monkeypatch.setattr("hepnn.scans.scan._train", lambda queue, *_: [t.run() for t in queue])
    monkeypatch.setattr("hepnn.export.networks.write_graph", lambda *a: a[-2].write_bytes(b"graph"))
    monkeypatch.setattr("hepnn.export.networks.run_graph", lambda _, __, batches: batches)
    monkeypatch.setattr("hepnn.export.networks._require_agreement", lambda *_: None)


@pytest.fixture
def run():
    scan = {"model.hidden": [[2]], "trials": 1}
    keys = two_blobs(train={"steps": 3}, split={"folds": 2}, scan=scan)
    Path("w.yaml").write_text(json.dumps(keys))
    made = {"type": "vectors", "events": 20, "ranges": {"x": [0, 1], "y": [0, 1]}}
    Path("made.yaml").write_text(json.dumps({"samples": {"s": {"generate": made}}}))
    return hepnn.train("w.yaml", "run")


def succeeds(command):
    status, text, error = cli(*shlex.split(command))
    assert status == 0, error
    return text


def snapshot(paths):
    """What any change, copy or move and return would alter."""
    found = {}
    for path in paths:
        status = path.lstat()
        content = not path.is_symlink() and path.is_file() and path.read_bytes()
        found[path] = status.st_ino, status.st_mtime_ns, status.st_ctime_ns, content
    return found


def files(folder="."):
    return [path for path in Path(folder).rglob("*") if path.is_symlink() or path.is_file()]


def refused(command, *words):
    before = snapshot(files())
    status, _, error = cli(*shlex.split(command))
    assert status == 2
    assert all(word in error for word in words), error
    assert snapshot(files()) == before


def put(path, text="mine"):
    (path := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def hidden():
    return sorted(path.name for path in Path().rglob(".*"))


def plant(path, kind):
    path.parent.mkdir(parents=True, exist_ok=True)
    if kind == "folder":
        path.mkdir()
    elif kind == "events":
        shutil.copy("s.root", path)
    elif kind in ("text", "empty"):
        path.write_text("mine" * (kind == "text"))
    else:
        path.symlink_to(Path(kind).absolute())


FOLDERS = ". . plots model ntuples ntuples/signal templates trials/0-0 signal data a/b"
NAMES = "mine.pdf datacard.txt fold7.onnx fold7.safetensors x.root roc.pdf .mine.lock .x.partial"
KINDS = st.sampled_from(["text", "empty", "events", "folder", "s.root", "run", "nowhere"])
PLACES = st.builds(Path, st.sampled_from(FOLDERS.split()), st.sampled_from(NAMES.split()))


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize("command", COMMANDS)
def test_foreign_files_stay_untouched(command):
    succeeds(COMMANDS[command])
    Path("out").rename("first")
    own = sorted(path.relative_to("first") for path in files("first"))

    @settings(max_examples=5, phases=[Phase.generate])
    @given(st.dictionaries(PLACES, KINDS, min_size=6), st.sampled_from(own), KINDS)
    def check(beside, taken, kind):
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree("first", "out")
        for place, what in beside.items():
            plant("out" / place, what)
        foreign = snapshot([*("out" / place for place in beside), Path("s.root"), *files("run")])
        succeeds(f"{COMMANDS[command]} --overwrite")
        assert snapshot(foreign) == foreign
        assert {p.relative_to("out") for p in files("out")} - set(beside) == set(own)

        ("out" / taken).unlink()
        plant("out" / taken, kind)
        refused(f"{COMMANDS[command]} --overwrite", "out")

    check()


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize("command", COMMANDS)
def test_an_edited_output_is_the_users(command):
    succeeds(COMMANDS[command])
    refused(COMMANDS[command], "--overwrite")
    for path in [path for path in sorted(files("out")) if path.name != "files.json"]:
        content = path.read_bytes()
        if path.suffix == ".root":
            with uproot.update(path) as file:
                file["note"] = "mine"
        else:
            path.write_bytes(content + b" ")
        refused(f"{COMMANDS[command]} --overwrite", str(path), "changed")
        path.write_bytes(content)


@pytest.mark.usefixtures("run")
def test_another_tools_folder_and_another_kind_are_refused():
    for name in ("metrics.json", "files.json", "model/weights.h5", "plots/a.png"):
        put(f"out/{name}", '{"runs": {}}')
    for command in ("train", "scan", "compare"):
        refused(f"{COMMANDS[command]} --overwrite", "isn't a run")
    refused("train w.yaml -o out --resume", "isn't a run")
    shutil.copytree("run", "other")
    refused("compare run -o other --overwrite", "is a training")
    refused("scan w.yaml -o other --overwrite --resume", "is a training")
    succeeds("compare run -o c")
    refused("train w.yaml -o c --overwrite", "is a comparison")


@pytest.mark.usefixtures("run")
def test_a_run_gives_way_with_its_templates_and_nothing_else():
    succeeds("templates run")
    succeeds("predict run b.root -o run/ntuples/signal")
    mine = [put("run/templates/datacard.txt"), Path("run/ntuples/signal/b.root")]
    mine = snapshot([*mine, Path(shutil.copy("w.yaml", "run/mine.yaml"))])
    refused("predict run s.root -o run/ntuples/signal --overwrite", "s.root is in the way")
    refused("train run/workflow.yaml -o run --overwrite", "replace the input")
    refused("train w.yaml -o run --overwrite --set train.teacher=run", "replace the input")
    with chdir("run"):
        succeeds("train ../w.yaml -o . --overwrite --set 'split={test: 0.3}'")
        assert Path("metrics.json").exists()
    assert snapshot(mine) == mine
    assert [path.name for path in files("run/templates")] == ["datacard.txt"]
    assert not Path("run/model/fold1.safetensors").exists()
    assert not hidden()


@pytest.mark.usefixtures("run")
def test_links_are_followed_to_a_run_and_never_out_of_it():
    Path("link").symlink_to("run")
    succeeds("train w.yaml -o link --overwrite")
    assert Path("link").is_symlink()
    Path("run/ntuples").rename("big disk")
    Path("run/ntuples").symlink_to("../big disk")
    refused("train w.yaml -o run --overwrite", "run/ntuples is in the way")


def test_resume_leaves_a_finished_run_and_checkpoints_only_lose_their_own(run):
    put("run/report.html")
    succeeds("train w.yaml -o run --resume")
    refused("train w.yaml -o run --resume --overwrite --set train.steps=4", "report.html")
    mine = snapshot([put(f".out.checkpoints/{n}/notes") for n in ("a", run.metrics["fingerprint"])])
    succeeds("train w.yaml -o out --overwrite")
    assert snapshot(files(".out.checkpoints")) == mine


class During(Progress):
    """Does something as a stage starts."""

    def __init__(self, stage, action):
        self.stage, self.action = stage, action

    def start(self, stage, total):
        if stage.startswith(self.stage) and self.action:
            action, self.action = self.action, None
            action()


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize("folder", ["run", "new"])
def test_a_training_outlives_a_file_that_gets_in_its_way(folder):
    meddle = During("Training", lambda: put(f"{folder}/plots/roc.png"))
    with pytest.raises(hepnn.HepnnError, match=f"is in {folder}-2"):
        hepnn.train("w.yaml", folder, overwrite=True, progress=meddle)
    assert Path(folder, "plots/roc.png").read_text() == "mine"
    assert len(hepnn.load(f"{folder}-2").predict("s.root")["score"]) == 600


def publish(*names):
    with locked(Path("out")), published(Path("out"), "training", [], True) as partial:
        for name in ("metrics.json", *names):
            put(partial / name, str(names))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("killed", [True, False])
def test_a_kill_or_an_error_between_any_two_renames_loses_nothing(killed, monkeypatch):
    publish("plots/old.png", "model/model.json")
    mine, replace = snapshot([put("out/plots/mine.pdf"), put("out/notes")]), Path.replace
    for last in range(8):
        before, renames = {path: path.read_bytes() for path in files("out")}, iter(range(99))

        def failing(path, target, last=last, renames=renames):
            if next(renames) == last:
                if killed:
                    os.kill(os.getpid(), signal.SIGKILL)
                raise OSError(errno.EIO, "broken")
            return replace(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", failing)
            if not killed:
                with pytest.raises(hepnn.HepnnError, match="broken"):
                    publish("plots/new.png", "model/model.json")
                assert {path: path.read_bytes() for path in files("out")} == before
            elif child := os.fork():
                assert os.WIFSIGNALED(os.waitpid(child, 0)[1])
            else:
                try:
                    publish("plots/new.png", "model/model.json")
                finally:
                    os._exit(0)
        publish("plots/old.png", "model/model.json")
        assert (snapshot(mine), len(files("out")), hidden()) == (mine, 6, [])


@pytest.mark.usefixtures("run")
def test_events_and_other_scores_are_never_replaced():
    write("in/s.root", blob())
    refused("predict run s.root -o in --overwrite", "in/s.root is in the way")
    refused("generate made.yaml -o in --overwrite", "in/s.root is in the way")
    succeeds("generate made.yaml -o made")
    refused("predict run s.root -o made --overwrite", "hepnn generate")
    succeeds("features w.yaml -o out")
    refused("predict run s.root -o out/signal --overwrite", "hepnn features")
    refused("features w.yaml -o out --overwrite --set samples.signal=in/s.root", "another input")
    succeeds("predict run s.root -o scores")
    refused("predict run in/s.root -o scores --overwrite", "another input")
    refused("generate made.yaml -o scores --overwrite", "hepnn predict")
    write("two.root", blob(), other=blob())
    succeeds("predict run two.root:other -o scores")
    refused("predict run two.root:Events -o scores --overwrite", "another input")


@pytest.mark.usefixtures("run")
def test_ntuples_merge_and_the_result_is_the_users():
    succeeds("predict run s.root b.root -o out")
    Path("merged").mkdir()
    subprocess.run([root_program("hadd"), "merged/s.root", "out/s.root", "out/b.root"], check=True)
    assert len(ntuple("merged/s.root")) == 1200
    refused("predict run s.root -o merged --overwrite", "in the way")


@pytest.mark.usefixtures("run")
def test_an_export_takes_an_earlier_ones_further_folds_away():
    succeeds("export run -o out")
    succeeds("train w.yaml -o single --set 'split={test: 0.3}'")
    succeeds("export single -o out --overwrite")
    assert sorted(path.name for path in files("out")) == [
        "fold0.onnx",
        "inputs.json",
        "run.h",
        "single.h",
    ]


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("other", ["a/s.root", "s.root"])
def test_of_two_jobs_for_one_file_only_one_succeeds(overwrite, other):
    write("a/s.root", blob(50))
    first = During("Scoring", lambda: predict("run", [other], "out", overwrite=overwrite))
    with pytest.raises(hepnn.HepnnError, match="while this job ran"):
        predict("run", ["s.root"], "out", overwrite=overwrite, progress=first)
    assert str(uproot.open("out/s.root")["source"]) == f"{Path(other).resolve()}:Events"
    assert not hidden()


@pytest.mark.usefixtures("run")
def test_of_two_trainings_for_one_folder_only_one_succeeds():
    first = During("Check", lambda: hepnn.train("w.yaml", "run", overwrite=True))
    with pytest.raises(hepnn.HepnnError, match="while this job ran"):
        hepnn.train("w.yaml", "run", overwrite=True, progress=first)


@pytest.mark.usefixtures("run")
def test_a_live_job_keeps_its_file_and_shares_its_folder():
    class Meanwhile(Progress):
        def advance(self, units, note=""):
            if units == 600:
                live = hidden()
                succeeds("predict run b.root -o out")
                refused("predict run s.root -o out --overwrite", "locked")
                assert hidden() == live != []

    assert predict("run", ["s.root"], "out", progress=Meanwhile()) == {Path("out/s.root"): 600}
    assert sorted(path.name for path in Path("out").iterdir()) == ["b.root", "s.root"]


def test_a_lock_that_is_deleted_on_release_has_one_holder():
    holders, most = [], []

    def contend(_):
        for _ in range(300):
            with suppress(hepnn.HepnnError), lock(Path("x").absolute()):
                holders.append(1)
                os.sched_yield()
                most.append(len(holders))
                holders.pop()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(contend, range(4)))
    assert (max(most), hidden()) == (1, [])


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.EINVAL])
def test_a_file_system_without_locks(code, monkeypatch):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", flock)
    succeeds("train w.yaml -o run --overwrite")
    succeeds("predict run s.root -o out")
    assert not hidden()


KILLED = """
import os, pathlib, signal
from hepnn.core.publishing import protect
with protect([pathlib.Path("out/gone.root")], [], False, str)[0].staged() as partial:
    partial.write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.usefixtures("run")
def test_predict_goes_on_after_a_kill():
    command = "predict run s.root b.root -o out"
    succeeds("predict run s.root -o out")
    subprocess.run([sys.executable, "-c", KILLED], check=False)
    assert len(hidden()) == 2
    finished = snapshot([Path("out/s.root")])
    assert "s.root" not in succeeds(command)
    assert not hidden()
    refused(command, "--resume", "--overwrite")
    Path(shutil.copy("s.root", "fresh")).replace("s.root")
    assert "finished" in succeeds(f"{command} --resume")
    write("b.root", blob(seed=3))
    refused(f"{command} --resume", "b.root", "changed")
    succeeds(f"{command} --resume --overwrite")
    assert snapshot(finished) == finished
    succeeds("train w.yaml -o run --overwrite --set train.seed=5")
    refused(f"{command} --resume", "s.root", "changed")


@pytest.mark.usefixtures("run")
def test_a_run_of_version_0_2_gives_way():
    shutil.copytree(SAVED / "runs-0.2/plain", "out")
    old = {path: path.read_bytes() for path in files("out")}
    copy = Path(shutil.copy("out/ntuples/s/s_plain.root", "out/ntuples/s/s_plain_copy.root"))
    mine = snapshot([copy, put("out/plots/mine.pdf"), put("out/model/notes")])
    refused("compare run -o out --overwrite", "is a training")
    put("out/workflow.yaml", f"# mine\n{old[Path('out/workflow.yaml')].decode()}")
    refused("train w.yaml -o out --overwrite", "workflow.yaml is in the way")
    Path("out/workflow.yaml").unlink()
    succeeds("train w.yaml -o out --overwrite")
    assert snapshot(mine) == mine
    assert not [path for path in old if path.exists() and path.read_bytes() == old[path]]


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize("command", ["templates", "export"])
def test_outputs_of_version_0_2_give_way(command):
    shutil.copytree(SAVED / "outputs-0.2" / command, "out")
    succeeds(f"{COMMANDS[command]} --overwrite")


def test_the_sample_files_can_be_generated_again():
    for name in ("resonance", "continuum"):
        shutil.copy(REPOSITORY / f"data-samples/{name}.root", ".")
    assert cli("generate", REPOSITORY / "workflows/samples.yaml", "-o", ".", "--overwrite")[0] == 0
    assert len(hepnn.read("resonance.root", keep=["event"])) == 8000


@pytest.mark.usefixtures("run")
def test_a_new_samples_place_is_checked_before_training():
    put("run/ntuples/signal/more.root")
    write("more.root", blob(shift=1, seed=4))
    refused("train w.yaml -o run --overwrite --set samples.signal=more.root", "more.root is in")


def test_pruning_the_cache_spares_the_users_features(monkeypatch, tmp_path):
    monkeypatch.setenv("HEPNN_CACHE", str(tmp_path))
    monkeypatch.setattr("hepnn.datasets.cache.LIMIT", 0)
    names = ("jets/1.safetensors", "jets/manifest.json", "notes", f"{'a' * 32}/jets.npy")
    mine = snapshot([put(f"features/{name}") for name in names])
    put(f"features/{'a' * 32}/1.safetensors")
    put("features/hepnn-scratch-killed/0/1.safetensors")
    for folder in Path("features").iterdir():
        if folder.is_dir():
            os.utime(folder, (0, 0))
    prune()
    assert snapshot(files()) == mine
