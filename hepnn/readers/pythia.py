"""Pythia 8 events, generated in blocks on all cores and cached as ROOT files."""

import hashlib
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from hepnn.core.chunk import Chunk
from hepnn.core.errors import InputError, import_extra
from hepnn.core.parallel import in_order
from hepnn.core.publishing import cache_folder
from hepnn.readers.base import Reader, Source
from hepnn.readers.root import RootReader
from hepnn.workflow.generators import Pythia

BLOCK = 2000  # each block has its own seed, so the events don't depend on the number of cores
RECIPE = 2  # raised whenever the same settings would give other events


class PythiaReader(Reader):
    weight = "weight"

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        assert isinstance(source.generator, Pythia)
        self.settings, self.entries = source.generator, source.generator.events
        import_extra("pythia8mc", "Generating with Pythia", "pythia")
        recipe = (
            f"{RECIPE} {version('pythia8mc')} {self.settings.model_dump_json(exclude={'events'})}"
        )
        self.folder = cache_folder() / f"pythia-{hashlib.sha256(recipe.encode()).hexdigest()[:20]}"
        self.estimates: list[tuple[float, int]] = []

    def _block(self, start: int) -> tuple[int, Path]:
        size = min(BLOCK, self.settings.events - start)
        path = self.folder / f"{start}-{size}.root"
        if not path.exists():
            # A process of its own: Pythia holds the interpreter lock, prints, and may abort.
            module = "hepnn.readers.pythia_block"
            done = subprocess.run(
                [sys.executable, "-P", "-m", module, str(start), str(size), str(path)],
                input=self.settings.model_dump_json(),
                capture_output=True,
                text=True,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                check=False,
            )
            if done.returncode:
                said = [line.strip() for line in done.stdout.splitlines() if "PYTHIA " in line]
                cause = "\n  ".join([*done.stderr.strip().splitlines()[-1:], *said[:4]])
                raise InputError(f"Pythia failed: {cause}")
        return start, path

    def chunks(self, stop: int | None = None) -> Iterator[Chunk]:
        end = self.settings.events if stop is None else min(self.settings.events, stop)
        self.estimates = []
        for start, path in in_order(self._block, range(0, max(end, 1), BLOCK)):
            block = RootReader(Source(str(path), "Events"))
            stated = block.bookkeeping("Runs/cross_section")
            assert stated is not None
            for chunk in block.chunks(end - start):
                self.estimates.append((stated[0], len(chunk)))
                yield replace(
                    chunk,
                    source=str(self.source),
                    start=start + chunk.start,
                    stop=start + chunk.stop,
                )

    def version(self) -> str:
        return f"{self.folder.name} {self.entries}"

    def cross_section(self) -> float:
        return sum(xs * n for xs, n in self.estimates) / sum(n for _, n in self.estimates)
