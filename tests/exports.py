"""Runs an export in other programs: in ROOT, and in old versions of ONNX Runtime."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from events import root_program

from hepnn.export.cpp.code import string

OLD_RUNTIME = """import json, sys, numpy, onnxruntime
manual = json.load(open(sys.argv[1] + "/inputs.json"))
given = {n: numpy.array(x, manual["inputs"][n]["dtype"]) for n, x in manual["test_vectors"]["inputs"].items()}
print(onnxruntime.InferenceSession(sys.argv[1] + "/fold0.onnx").run(None, given)[0].tolist())"""


def assert_old_runtimes_agree(folder):
    wanted = json.loads(Path(folder, "inputs.json").read_text())["test_vectors"]["outputs"][0]
    for python in filter(None, os.environ.get("HEPNN_TEST_RUNTIMES", "").split(os.pathsep)):
        done = subprocess.run([python, "-c", OLD_RUNTIME, folder], capture_output=True, text=True)
        assert not done.stderr, done.stderr
        np.testing.assert_allclose(json.loads(done.stdout), wanted, atol=1e-5, rtol=1e-5)


@cache
def _root():
    """One process for all tests, since it takes seconds to start."""
    program = Path(root_program("root.exe"))
    if not (program.parent.parent / "include/onnxruntime").exists():
        pytest.skip("ROOT's environment has no onnxruntime-cpp")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    activated = os.environ | {"PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.Popen([program, "-l", "-b"], text=True, bufsize=1, env=activated, **pipes)


def in_root(headers, body):
    """What the statements print, or the message of their exception."""
    name = f"macro{abs(hash((Path.cwd(), body)))}"
    includes = "".join(f'#include "{Path(header).resolve()}"\n' for header in headers)
    Path(f"{name}.C").write_text(f"""{includes}void {name}() {{
        gSystem->cd({string(str(Path.cwd()))});
        try {{ {body} }} catch (const std::exception& error) {{ std::cout << error.what(); }}
    }}""")
    root, lines = _root(), []
    root.stdin.write(f'.x {Path(name).resolve()}.C\nstd::cout << "\\nEND" << std::endl;\n')
    while (line := root.stdout.readline()) not in ("END\n", ""):
        lines.append(line)
    return "".join(lines).strip()


def assert_the_header_agrees(run, file, wanted, before="", tree="Events"):
    """With one thread and with several. `before` continues the frame, as in .Define(...)."""
    name, columns = run.path.name, [*run.predictor.names, "selected", "fold"]
    listed = ", ".join(map(string, [*columns, "event"]))
    printed = in_root(
        [f"{name}_out/{name}.h"],
        f"""for (int threads : {{4, 1}}) {{
            if (threads > 1) ROOT::EnableImplicitMT(threads); else ROOT::DisableImplicitMT();
            ROOT::RDataFrame frame("{tree}", std::vector<std::string>(threads, "{file}"));
            hepnn::{name}::define(frame{before}, "{name}_out").Snapshot("t", Form("t%d.root", threads), {{{listed}}});
        }}""",
    )
    assert not printed, printed
    order = np.argsort(uproot.open({file: tree})["event"].array(library="np"))
    for threads in (1, 4):
        found = uproot.open(f"t{threads}.root:t").arrays()
        found = found[np.argsort(found.event.to_numpy(), kind="stable")]
        for column in columns:
            ours, theirs = found[column], ak.Array(wanted[column])[order.repeat(threads)]
            assert str(ours.type) == str(theirs.type)
            ours, theirs = (ak.ravel(x).to_numpy().astype(float) for x in (ours, theirs))
            np.testing.assert_allclose(ours, theirs, atol=1e-5, rtol=1e-5, err_msg=column)
