"""What the benchmarks share: peers' environments, clocks and tables."""

import io
import json
import os
import subprocess
import sys
import tarfile
import time
import venv
from pathlib import Path

from hepnn.core.publishing import cache_folder

HERE = Path(__file__).parent
HEPNN = Path(sys.executable).with_name("hepnn")
RELEASE = "3685602"  # hepnn 0.2.1
# What a processor without AVX-512 and bfloat16 would use. Set before a process starts.
AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}
PROCESSORS = {"AVX2": AVX2, "native": {}}
PEERS = {"keras": ["keras==3.16.0", "jax==0.10.2"]}


def public(name):
    if "HEPNN_TEST_DATA" not in os.environ:
        sys.exit("Set HEPNN_TEST_DATA to the folder of public files")
    return Path(os.environ["HEPNN_TEST_DATA"], name).resolve()


def peer_python(name):
    """The interpreter of a peer's own environment, which is made on first use."""
    folder = cache_folder() / "peers" / name
    if not (folder / "ready").exists():
        venv.create(folder, with_pip=True, clear=True)
        subprocess.run(
            [folder / "bin/python", "-m", "pip", "install", "-q", *PEERS[name]], check=True
        )
        (folder / "ready").touch()
    return folder / "bin/python"


def peer_modules(name, *requirements):
    """The folder of a peer that has to share this environment's torch."""
    if not (folder := cache_folder() / "peers" / name).exists():
        command = ["-m", "pip", "install", "-q", "--no-deps", "--target", folder, *requirements]
        subprocess.run([sys.executable, *command], check=True)
    return folder


def hepnn_job(release, processor, cores=None, **job):
    """Runs peers/hepnn_job.py with `release` "0.2.1", from the git history, or "now"."""
    source = HERE.parent if release == "now" else cache_folder() / "peers" / RELEASE
    if not source.exists():
        archive = subprocess.check_output(["git", "archive", RELEASE, "hepnn"], cwd=HERE.parent)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(source, filter="data")
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    environment = {"PYTHONPATH": str(source), "OMP_NUM_THREADS": str(len(allowed))}
    return answer(
        [sys.executable, HERE / "peers/hepnn_job.py", json.dumps(job, default=str)],
        env=os.environ | environment | PROCESSORS[processor],
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )


def root_program():
    """ROOT with ONNX Runtime, from HEPNN_TEST_ROOT or else from conda-forge."""
    folder = Path(os.environ.get("HEPNN_TEST_ROOT") or cache_folder() / "peers" / "root")
    if not (folder / "bin/root").exists():
        command = ["micromamba", "create", "-yq", "-p", folder, "-c", "conda-forge", "root_base"]
        command.append("onnxruntime-cpp=*=*cpu")
        subprocess.run(command, check=True)
    return folder / "bin/root"


def answer(command, **options):
    """The JSON on the last line that a command prints."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return json.loads(done.stdout.strip().splitlines()[-1])


def seconds(work, repeats=1):
    """The best of some runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def in_turn(*works, rounds=3):
    """Each one's best time. They take turns, so that a slow spell of the machine hits all."""
    times = [[seconds(work) for work in works] for _ in range(rounds)]
    return [min(own) for own in zip(*times, strict=True)]


def heading(title, *columns):
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
