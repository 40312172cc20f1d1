"""From a dataset and its splits to trained networks."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch

from hepnn.core.parallel import THREADS, Workers
from hepnn.core.progress import SILENT, Progress
from hepnn.datasets.dataset import VALIDATION_ROWS, Dataset
from hepnn.datasets.splitting import Splits, split
from hepnn.datasets.training_set import examples_of
from hepnn.inference.predictor import Predictor
from hepnn.inference.saved_model import SavedModel, output_count
from hepnn.models.batches import apply
from hepnn.models.scorer import Bag, Scorer, bagged
from hepnn.training.boosting import boost
from hepnn.training.checkpoints import Checkpoint, State
from hepnn.training.config import ResolvedConfig, resolve
from hepnn.training.description import chosen_model, describe, trained_layout
from hepnn.training.examples import Examples
from hepnn.training.objective import Objective, rows_of
from hepnn.training.pacing import affordable_steps
from hepnn.training.ranks import ALONE, Ranks
from hepnn.training.trainer import History, Trainer

_GENERATOR = threading.RLock()  # torch has one for all of a Dask worker's threads


@dataclass
class Trained:
    config: ResolvedConfig
    predictor: Predictor
    histories: list[History]
    """Of each fold's first network."""
    validation: list[tuple[float, float]]
    """Each fold's validation loss and its error; with `ensemble`, those of the whole bag."""
    wanted_steps: int
    """What the recipe asks for, whatever `max_time` allowed."""

    @property
    def unfinished(self) -> bool:
        return self.config.recipe.steps < self.wanted_steps / 2

    @property
    def parameters(self) -> int:
        return sum(p.numel() for p in self.predictor.model.scorers[0].parameters())


@contextmanager
def _own_generator() -> Iterator[None]:
    with _GENERATOR, torch.random.fork_rng(range(torch.cuda.device_count())):
        yield


@dataclass
class Job:
    """The training of one network."""

    dataset: Dataset
    config: ResolvedConfig
    fold: int
    member: int
    checkpoint: Checkpoint | None

    @property
    def seed(self) -> int:
        entropy = [self.config.settings.seed, self.fold, self.member]
        return int(np.random.SeedSequence(entropy).generate_state(1)[0])

    def examples(self, splits: Splits) -> Examples:
        planed = bool(self.config.settings.decorrelate)
        return examples_of(self.dataset, splits, self.fold, self.seed, planed)

    def trainer(self, splits: Splits, ranks: Ranks) -> Trainer:
        examples = self.examples(splits)
        return Trainer(self.config, examples, self.seed, ranks)

    def run(
        self,
        splits: Splits | None = None,
        progress: Progress = SILENT,
        ranks: Ranks = ALONE,
        seconds: float | None = None,
    ) -> tuple[State, History]:
        saved = ranks.broadcast(self.checkpoint and self.checkpoint.load())
        if saved and "result" in saved[1]:
            progress.advance(self.config.recipe.steps)
            return saved[1]["result"], History(**saved[0])
        splits = splits or split(self.dataset)
        with _own_generator():
            if self.config.model["type"] == "bdt":
                examples = self.examples(splits)
                scorer, history = boost(self.config, examples, self.seed)
                progress.advance(self.config.recipe.steps)
            else:
                trainer = self.trainer(splits, ranks)
                scorer, history = trainer.scorer, trainer.run(progress, self.checkpoint, seconds)
        state = {name: x.cpu() for name, x in scorer.state_dict().items()}
        if self.checkpoint and ranks.rank == 0:
            self.checkpoint.save(asdict(history), result=state)
        return state, history

    def validate(self, bag: Bag, splits: Splits) -> tuple[float, float]:
        examples = self.examples(splits)
        with _own_generator():
            objective = Objective(self.config, self.config.build(0), examples)
        rows, width = examples.validation[:VALIDATION_ROWS], self.config.outputs
        means = apply(bag, examples.resident.inputs, rows, 2 * width)[:, :width]
        return objective.validation(
            objective.as_outputs(means), rows_of(objective.targets(examples.resident), rows), rows
        )

    def scorer(self, state: State) -> Scorer:
        with _own_generator():
            scorer = self.config.build(0)
        scorer.load_state_dict(state)
        return scorer.to(self.config.settings.device).eval()


def config_of(dataset: Dataset, rows: int) -> ResolvedConfig:
    workflow = dataset.workflow
    outputs = output_count(workflow.labels, list(dataset.target_names)) or 1
    with _own_generator():
        return resolve(
            workflow.goal,
            trained_layout(dataset),
            outputs,
            chosen_model(workflow),
            workflow.train,
            rows,
        )


def fit(
    dataset: Dataset,
    splits: Splits,
    progress: Progress = SILENT,
    checkpoints: Path | None = None,
    workers: Workers = THREADS,
    ranks: Ranks = ALONE,
) -> Trained:
    def checkpoint(name: str) -> Checkpoint | None:
        return Checkpoint(checkpoints / f"{name}.safetensors") if checkpoints else None

    config = config_of(dataset, round(dataset.table.prescale[splits.parts[0][0]].sum()))
    members, folds = config.bag_size, splits.folds.count
    jobs = [
        Job(dataset, config, fold, member, checkpoint(f"{fold}-{member}"))
        for fold in range(folds)
        for member in range(members)
    ]
    wanted_steps, pace, results = config.recipe.steps, None, []
    if config.settings.max_time:
        # With `decorrelate`, each network is trained a second time to compare.
        networks = len(jobs) * (2 if config.settings.decorrelate else 1)
        pace = _Pace(jobs[0], networks, splits, checkpoint("steps"), ranks)
        config = pace.config
        jobs = [replace(job, config=config) for job in jobs]
    progress.start("Training", config.recipe.steps * len(jobs))
    if workers.remote:
        done = {}
        for position, result in workers.finished(Job.run, jobs):
            done[position] = result
            progress.advance(config.recipe.steps)
        results = [done[position] for position in range(len(jobs))]
    else:
        results.append(pace.train_first(progress) if pace else jobs[0].run(splits, progress, ranks))
        config = pace.config.squeezed(results[0][1].steps) if pace else config
        results += [replace(job, config=config).run(splits, progress, ranks) for job in jobs[1:]]
    each = [job.scorer(state) for job, (state, _) in zip(jobs, results, strict=True)]
    scorers = [bagged(each[fold * members : (fold + 1) * members]) for fold in range(folds)]
    model = SavedModel(describe(dataset, splits, config), scorers)
    histories = [history for _, history in results[::members]]
    validation = [
        job.validate(bag, splits)
        if isinstance(bag, Bag)
        else (own.validation[own.best], own.validation_error)
        for job, bag, own in zip(jobs[::members], scorers, histories, strict=True)
    ]
    return Trained(config, Predictor(model), histories, validation, wanted_steps)


class _Pace:
    """Fits the steps to `max_time`. They are noted, so that a resumed run has the same schedule."""

    def __init__(
        self, first: Job, networks: int, splits: Splits, note: Checkpoint | None, ranks: Ranks
    ) -> None:
        self.first, self.networks, self.splits = first, networks, splits
        self.note, self.ranks = note, ranks
        seconds = first.config.settings.max_time or 0
        self.deadline: float | None = time.monotonic() + seconds
        if saved := ranks.broadcast(note and note.load()):
            self.deadline = None  # the time that is left isn't known
            self._plan(saved[0]["steps"], saved[0]["seconds"])
            return
        with _own_generator():
            self._plan(*affordable_steps(lambda: first.trainer(splits, ranks), seconds, networks))

    def _plan(self, steps: int, seconds: float) -> None:
        self.config, self.seconds = self.first.config.with_steps(steps), seconds
        if self.note and self.ranks.rank == 0:
            self.note.save({"steps": steps, "seconds": seconds})

    def train_first(self, progress: Progress) -> tuple[State, History]:
        """On a busy machine the short trial can be far slower than the training. If this network
        leaves time for one with many more steps, that takes its place."""
        while True:
            job, start = replace(self.first, config=self.config), time.monotonic()
            state, history = job.run(self.splits, progress, self.ranks, self.seconds)
            now = time.monotonic()
            each = 0.97 * ((self.deadline or now) - now) / self.networks
            steps, each = self.ranks.broadcast((int(history.steps * each / (now - start)), each))
            # One that stopped for want of progress has no use for more steps.
            if (
                history.stopped_early
                or self.first.config.with_steps(steps).recipe.steps <= 1.5 * history.steps
            ):
                return state, history
            if job.checkpoint and self.ranks.rank == 0:
                job.checkpoint.path.unlink(missing_ok=True)
            self._plan(steps, each)
            progress.start(
                "Training again, with more steps", self.config.recipe.steps * self.networks
            )
