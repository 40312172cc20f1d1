"""A workflow with its task and its extensions: all that a training needs but the events."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from hepnn import __version__
from hepnn.core.checks import Check
from hepnn.core.columns import Lists, innermost
from hepnn.core.errors import KeyPath, WorkflowError, at
from hepnn.core.progress import SILENT, Progress
from hepnn.core.registry import Registry
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.preflight import Preflight, preflight
from hepnn.datasets.shards import ROWS
from hepnn.datasets.splitting import Splits
from hepnn.events.copying import Copier, require_matches
from hepnn.events.folds import Identity
from hepnn.events.keep import has_globs, kept_names
from hepnn.events.rows import common_layout
from hepnn.expressions.operators import numbers
from hepnn.models.base import SelfFitting
from hepnn.models.catalogue import MODELS, model_class
from hepnn.tasks.catalogue import TASKS, task_name, task_of
from hepnn.tasks.trying import try_report
from hepnn.training.config import ResolvedConfig, model_options, resolve
from hepnn.training.description import Description, describe
from hepnn.training.devices import choose_device
from hepnn.training.extensions.callbacks import Callback, Callbacks
from hepnn.training.extensions.catalogue import EXTENSIONS, extensions_of
from hepnn.training.extensions.earlier_run import EarlierRun
from hepnn.training.fitting import Fitting, Trained
from hepnn.training.from_runs import attach_runs, check_runs
from hepnn.training.sizing import require_room
from hepnn.workflow.learning import Model
from hepnn.workflow.schema import Workflow
from hepnn.writers.ntuples import file_names, refuse_clashes


class TrainingSetup:
    """`load` opens the finished runs that the workflow builds on."""

    def __init__(
        self,
        workflow: Workflow,
        load: Callable[[str], EarlierRun],
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self.workflow, self.task = workflow, task_of(workflow)
        self._from_runs = attach_runs(workflow, load)
        with workflow.located():
            self.extensions = extensions_of(self.task, load)
        if callbacks:
            self.extensions.append(Callbacks("callbacks", self.task, list(callbacks), load))
        self.earlier = [each.earlier for each in self.extensions if each.earlier]

    @property
    def own_files(self) -> list[str]:
        """The workflow and the earlier runs' models, which no output may replace."""
        folders = (run.folder for run in (*self.earlier, *self._from_runs.values()))
        return [str(path) for path in (self.workflow.file, *folders) if path]

    def preflight(self, progress: Progress = SILENT, identity: Identity | None = None) -> Preflight:
        """Everything that can be refused before long work starts."""
        workflow, task = self.workflow, self.task
        columns: dict[KeyPath, Sequence[str]] = {}
        if not any(sample.use == "train" for sample in workflow.samples.values()):
            raise WorkflowError("no sample is used for training", key=("samples",))
        task.objective(list(workflow.targets))
        choose_device(workflow.train.device)
        for extension in self.extensions:
            with at("train", extension.key):
                columns |= extension.columns()
        identity = self.earlier[0].description.identity if self.earlier else identity
        found = preflight(task, progress, identity, columns)
        first = [rows for sample in found.samples for rows in sample.first if rows.events]
        targets = max(
            (rows.target_names for rows in first), key=len, default=tuple(workflow.targets)
        )
        require_matches((s.plan, source) for s in found.samples for source in s.sources)
        try_report(found, self._output_names(targets))
        for extension in self.extensions:
            with at("train", extension.key):
                extension.prepare(found, targets)
        for sample in found.samples + found.varied:
            file_names(sample.sources)
        if first:
            layout = found.layout or common_layout([rows.layout for rows in first])
            objective = task.objective(targets)
            layout = objective.with_outputs(layout)
            with at("model"):
                model = model_options(objective, layout, workflow.model, 1, self.extensions)
                if issubclass(kind := model_class(model["type"]), SelfFitting):
                    kind.check_installed()
                require_room(model, layout, objective.outputs, workflow.train.batch_size)
        return found

    def _output_names(self, targets: Sequence[str]) -> list[str]:
        """Refuses those that would clash in the ntuples."""
        workflow, saved = self.workflow, self.task.saved_names(targets, 1)
        outputs = self.task.outputs(*saved, workflow.points, (workflow.model.ensemble or 1) > 1)
        outputs = replace(outputs, sigmas=workflow.train.uncertainty)
        varying = [*outputs.names, "selected", "weight"]
        varied = [
            f"{name}__{variation}" for name in varying for variation in workflow.event_variations
        ]
        with at("keep" if workflow.keep else "assign" if workflow.assign else "targets"):
            refuse_clashes([*varying, "fold", *varied, *kept_names(workflow).values()])
        return outputs.names

    def check_events(self, dataset: Dataset, splits: Splits) -> list[Check]:
        """Refuses events that an earlier run would leak."""
        own = (check for each in self.extensions for check in each.check_events(dataset, splits))
        return [*own, *check_runs(self._from_runs, dataset.preflight)]

    def config(self, dataset: Dataset, rows: int) -> ResolvedConfig:
        """For a network that trains on that many rows."""
        workflow, objective = self.workflow, self.task.objective_for(dataset)
        missing = tuple(sorted(dataset.counted("missing", "train")))
        layout = dataset.preflight.layout or replace(dataset.layout, gaps=missing)
        layout = objective.with_outputs(layout)
        counts = dataset.totals[dataset.with_use("train"), :, ROWS].sum(0)
        # Streamed rows come pool by pool, so a short training would miss most of a rare class.
        largest = counts.max() / max(counts.sum(), 1) * dataset.complete
        return resolve(
            objective, layout, workflow.model, workflow.train, rows, self.extensions, largest
        )

    def fit(self, fitting: Fitting) -> Trained:
        rows = round(fitting.dataset.table.prescale[fitting.splits.parts[0][0]].sum())
        return fitting.run(self.config(fitting.dataset, rows), self.extensions)

    def describe(self, dataset: Dataset, splits: Splits, trained: Trained) -> Description:
        names = self.task.saved_names(dataset.target_names, trained.config.outputs)
        described = describe(dataset, splits, trained, task_name(self.workflow), names)
        if has_globs(self.workflow):
            file, _ = dataset.filled[0]
            for name, column in Copier(file.source, file.sample.plan).examples.items():
                data = numbers(innermost(column)).data
                dtype = f"{data.shape[1:] or ''}{data.dtype.str}"  # a fixed array's has its shape
                described.kept.setdefault(name, (dtype, isinstance(column, Lists)))
        return described

    def resolved(self, dataset: Dataset, splits: Splits, trained: Trained) -> Workflow:
        """The workflow with every default."""
        split, count = self.workflow.split, splits.folds.count
        given = None if self.earlier else split.test
        kind = {"folds": count} if count > 1 else {"test": given or splits.folds.test}
        ids = {"event_id": list(dataset.identity.ids) or None}
        return self.workflow.model_copy(
            update={
                "task": self.task.name,
                "model": Model.model_validate(trained.config.model),
                "train": trained.config.replayable,
                "split": split.model_copy(update=ids | kind),
            }
        )

    def fingerprint(self, dataset: Dataset) -> str:
        """Equal only for the same workflow, on the same events, from the same start."""
        ignored: Any = {"train": {"checkpoint"}, "presets": True}
        workflow = self.workflow
        used: list[tuple[Registry[Any], str | None]] = [
            (MODELS, workflow.model.type),
            *((MODELS, earlier.description.model["type"]) for earlier in self.earlier),
            (TASKS, workflow.task),
            *((EXTENSIONS, key) for key in workflow.train.extensions),
        ]
        code = [registry.digest(name) for registry, name in used]
        starts = [earlier.digest for earlier in (*self.earlier, *self._from_runs.values())]
        parts = (
            __version__,
            workflow.model_dump_json(exclude=ignored),
            dataset.digest,
            starts,
            code,
        )
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
