"""Pythia 8 events, generated in blocks on all cores and cached as ROOT files."""

import hashlib
import json
import math
import os
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from itertools import islice
from pathlib import Path

import numpy as np

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Array
from hepnn.core.errors import InputError, import_extra
from hepnn.core.parallel import in_order
from hepnn.core.publishing import cache_folder, scratch_folder
from hepnn.evaluation.estimate import Estimate
from hepnn.readers.base import Reader, Source, reading
from hepnn.readers.lhe import LheReader
from hepnn.readers.root import RootReader
from hepnn.readers.weights import GeneratorRun, floats, with_named_weights
from hepnn.workflow.generators import LHE_FILE, Pythia

BLOCK = 2000  # each block has its own seed, so the events don't depend on the number of cores
SMALLEST_TOP_UP = 200
RECIPE = 3  # raised whenever the same settings would give other events

Block = tuple[int, int]
"""The first event and the number of events. With an LHE file, these count its hard events."""


class PythiaReader(Reader):
    weight = "weight"

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        assert isinstance(source.generator, Pythia)
        self.settings, self.entries = source.generator, source.generator.events
        import_extra("pythia8mc", "Generating with Pythia", "pythia")
        path = self.settings.value(LHE_FILE)
        self.lhe = LheReader(Source(path)) if path else None
        self.skipped = self.settings.skipped_events
        if self.lhe and (left := max(self.lhe.text().events - self.skipped, 0)) < self.entries:
            raise self._too_few(f"the LHE file has only {left:,} to shower")
        recipe = f"{RECIPE} {version('pythia8mc')} {self._recipe()}"
        self.folder = cache_folder() / f"pythia-{hashlib.sha256(recipe.encode()).hexdigest()[:20]}"
        self.run = GeneratorRun()
        self.blocks_read: list[tuple[Block, float, float]] = []
        """Each with Pythia's estimate of the cross section, and with its Σw."""

    def _recipe(self) -> str:
        """The settings, with each file's content in place of its name."""

        def content(name: str, path: str) -> str:
            if name == LHE_FILE and self.lhe:
                text = self.lhe.text()
                return hashlib.sha256(text.header).hexdigest() + text.events_digest
            with reading(Source(path), f"the file of {name}"):
                return hashlib.sha256(Path(path).read_bytes()).hexdigest()

        return self.settings.with_files(content).model_dump_json(exclude={"events"})

    def _too_few(self, cause: str) -> InputError:
        return InputError(
            f"'events' is {self.entries:,}, but {cause}, and each hard event is used once. "
            "Lower 'events'",
            file=self.settings.value(LHE_FILE) or "",
        )

    def _blocks(self) -> Iterator[Block]:
        events = self.settings.events
        for start in range(0, events, BLOCK):
            yield self.skipped + start, min(BLOCK, events - start)
        if self.lhe:  # further hard events make up for those that Pythia vetoes
            size, end = min(BLOCK, max(events, SMALLEST_TOP_UP)), self.lhe.text().events
            for start in range(self.skipped + events, end, size):
                yield start, min(size, end - start)

    def _path(self, block: Block) -> Path:
        return self.folder / f"{block[0]}-{block[1]}.root"

    def _generated(self, block: Block) -> Block:
        if self._path(block).exists():
            return block
        start, size = block
        with scratch_folder(self.folder) as scratch:
            # Pythia cuts a path at a space, so its folder has plain names for its files.
            def local(name: str, path: str) -> str:
                plain = scratch / (name.replace(":", "_") + ".input")
                if name == LHE_FILE and self.lhe:
                    self.lhe.text().write_part(start, start + size, plain)
                elif not plain.exists():
                    plain.symlink_to(Path(path).absolute())
                return f"./{plain.name}"

            # A process of its own: Pythia holds the interpreter lock, prints, and may abort.
            module = "hepnn.generators.pythia_block"
            modules = os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path if folder)
            done = subprocess.run(
                [sys.executable, "-P", "-m", module, str(start), str(size), str(self._path(block))],
                input=self.settings.with_files(local).model_dump_json(),
                capture_output=True,
                text=True,
                cwd=scratch,
                env=os.environ | {"PYTHONPATH": modules},
                check=False,
            )
        if done.returncode:
            said = [line.strip() for line in done.stdout.splitlines() if "PYTHIA " in line]
            cause = "\n  ".join([*done.stderr.strip().splitlines()[-1:], *said[:4]])
            raise InputError(f"Pythia failed: {cause}")
        return block

    def chunks(self, stop: int | None = None) -> Iterator[Chunk]:
        end = self.settings.events if stop is None else min(self.settings.events, stop)
        self.run, self.blocks_read, blocks = GeneratorRun(), [], self._blocks()
        while not self.blocks_read or self.run.events < end:
            before = len(self.blocks_read)
            needed = max(math.ceil((end - self.run.events) / BLOCK), 1)
            for block in in_order(self._generated, islice(blocks, needed)):
                yield from self._read(block, end)
            if len(self.blocks_read) == before:
                raise self._too_few(f"only {self.run.events:,} of the LHE file's pass Pythia")

    def _read(self, block: Block, end: int) -> Iterator[Chunk]:
        reader, first = RootReader(Source(str(self._path(block)), "Events")), self.run.events
        summary = json.loads(reader.file["summary"])
        self.blocks_read.append((block, summary["cross_section"], summary["sum_of_weights"]))
        self.run.names = tuple(summary["weight_names"])
        for chunk in reader.chunks(end - first):
            self.run.add(chunk)
            start, stop = first + chunk.start, first + chunk.stop
            named = with_named_weights(chunk, self.run.names)
            yield replace(named, source=str(self.source), start=start, stop=stop)

    def version(self) -> str:
        return f"{self.folder.name} {self.entries}"

    def identity(self) -> tuple[object, str | None]:
        return self.folder.name, None

    def bytes_to_cache(self) -> float:
        first = next(self._blocks())
        whole = self._path(self._generated(first)).stat().st_size * self.settings.events / first[1]
        return max(whole - sum(path.stat().st_size for path in self.folder.glob("*.root")), 0)

    def hard_events(self) -> tuple[str, Array] | None:
        if self.lhe is None:
            return None
        entries = np.concatenate([floats(chunk["event"]) for chunk in self.chunks()])
        return self.lhe.text().events_digest, entries.astype(np.int64)

    def generator_run(self) -> GeneratorRun:
        if self.lhe is None:
            sizes = [size for (_, size), _, _ in self.blocks_read]
            mean = np.average([estimate for _, estimate, _ in self.blocks_read], weights=sizes)
            return replace(self.run, cross_section=Estimate(float(mean)))
        # The LHE file's cross section, times the share of its weight that passed Pythia.
        offered = sum(
            float(floats(chunk["weight"])[max(self.skipped - chunk.start, 0) :].sum())
            for chunk in self.lhe.chunks(sum(self.blocks_read[-1][0]))
        )
        hard, passed = self.lhe.generator_run(), sum(total for _, _, total in self.blocks_read)
        if hard.cross_section is None or not offered:
            return replace(self.run, problem=hard.problem)
        return replace(self.run, cross_section=hard.cross_section.times(passed / offered))
