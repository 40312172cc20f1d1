"""One training or prediction by whichever hepnn is on the path. Takes and prints JSON."""

import json
import os
import sys
import time

import torch

import hepnn
from hepnn.cli.commands import app

if os.environ.get("ATEN_CPU_CAPABILITY") == "avx2":  # no variable hides this from 0.2.1
    torch.cpu._is_avx512_bf16_supported = lambda: False

job = json.loads(sys.argv[1])
if "workflow" in job:
    run = hepnn.train(job["workflow"], job["run"], overrides=job["overrides"], overwrite=True)
    print(json.dumps(run.metrics))
else:
    for file in (job["warm_up"], job["file"]):
        start = time.perf_counter()
        words = ["predict", job["run"], file, "--output", f"{job['run']}-scores", "--overwrite"]
        app(words, standalone_mode=False)
    print(time.perf_counter() - start)
