"""From a dataset and its splits to trained networks."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hepnn.core.parallel import THREADS, Workers
from hepnn.core.progress import SILENT, Progress
from hepnn.datasets.dataset import VALIDATION_ROWS, Dataset
from hepnn.datasets.splitting import Splits, split
from hepnn.datasets.training_set import training_set_of
from hepnn.evaluation.estimate import Estimate
from hepnn.models.scorer import Ensemble, FoldNetworks, Scorer, apply
from hepnn.models.torch_state import own_torch_state
from hepnn.training.checkpoints import Checkpoint, State
from hepnn.training.config import ResolvedConfig
from hepnn.training.extensions.base import Extension
from hepnn.training.learner import History, Learner
from hepnn.training.network_checks import check_network
from hepnn.training.pacing import affordable_steps
from hepnn.training.ranks import ALONE, Ranks
from hepnn.training.rounds import fit_in_rounds
from hepnn.training.trainer import Trainer
from hepnn.training.uncertainty import calibrate, sigma_config


@dataclass
class Trained:
    config: ResolvedConfig
    networks: FoldNetworks
    histories: list[History]
    """Of each fold's first network."""
    validation: list[Estimate]
    """Each fold's validation loss; with `ensemble`, that of the members' mean."""
    wanted_steps: int
    """What the recipe asks for, whatever `max_time` allowed."""
    references: dict[str, FoldNetworks] = field(default_factory=dict)
    """By an extension's name, the networks as they are without it."""
    sigma_model: dict[str, Any] | None = None
    """With `train.uncertainty`: the keys of the networks that give σ."""

    @property
    def unfinished(self) -> bool:
        return self.config.recipe.steps < self.wanted_steps / 2

    @property
    def validation_loss(self) -> Estimate:
        """The folds' validation events overlap, so their errors are averaged."""
        return Estimate(*map(float, np.mean(self.validation, axis=0)))


@dataclass
class Job:
    """The training of one network."""

    dataset: Dataset
    config: ResolvedConfig
    extensions: Sequence[Extension]
    fold: int
    member: int
    checkpoint: Checkpoint | None

    def learner(self, splits: Splits) -> Learner:
        factors = [extension.fit_weights for extension in self.extensions]
        events = training_set_of(self.dataset, splits, self.fold, self.member, factors)
        return Learner(self.config, events, self.extensions)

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
        with own_torch_state(self.config.settings.device):
            learner = self.learner(splits or split(self.dataset))
            history = fit_network(learner, progress, ranks, self.checkpoint, seconds)
        state = {name: x.cpu() for name, x in learner.scorer.state_dict().items()}
        if self.checkpoint and ranks.rank == 0:
            self.checkpoint.save(asdict(history), result=state)
        return state, history

    def validate(self, ensemble: Ensemble, splits: Splits) -> Estimate:
        with own_torch_state(self.config.settings.device):
            learner = self.learner(splits)
        learner.loss.adopt_scaling(ensemble.scorers[0])
        table, rows = learner.events.table, learner.events.validation[:VALIDATION_ROWS]
        means = learner.loss.as_outputs(
            apply(ensemble, table.inputs, rows)[:, : learner.scorer.outputs]
        )
        return learner.validation_loss(means, learner.targets(table.take(rows)), rows)

    def scorer(self, state: State) -> Scorer:
        with own_torch_state(self.config.settings.device):
            scorer = self.config.build(0)
            scorer.load_state_dict(state)
        return scorer.to(self.config.settings.device)


def fit_network(
    learner: Learner,
    progress: Progress = SILENT,
    ranks: Ranks = ALONE,
    checkpoint: Checkpoint | None = None,
    seconds: float | None = None,
) -> History:
    """In the model's own way, or else by gradient descent."""
    if learner.config.fits_itself:
        fit_in_rounds(learner)
        progress.advance(learner.config.recipe.steps)
    else:
        check_network(learner)
        Trainer(learner, ranks).run(progress, checkpoint, seconds)
    check_network(learner)
    return learner.history


@dataclass
class Fitting:
    """The training of all of a dataset's networks: one for each fold and member."""

    dataset: Dataset
    splits: Splits
    progress: Progress = SILENT
    checkpoints: Path | None = None
    workers: Workers = THREADS
    ranks: Ranks = ALONE

    def run(self, config: ResolvedConfig, extensions: Sequence[Extension]) -> Trained:
        wanted_steps, pace = config.recipe.steps, None
        if config.settings.max_time:
            jobs = self._jobs(config, extensions)
            networks = len(jobs) * (1 + sum(each.has_reference for each in extensions))
            networks += self.splits.folds.count * config.settings.uncertainty
            pace = _Pace(jobs[0], networks, self.splits, self._checkpoint("steps"), self.ranks)
            config = pace.config
        jobs, results = self._jobs(config, extensions), []
        self.progress.start("Training", config.recipe.steps * len(jobs))
        if pace and not self.workers.remote:
            results.append(pace.train_first(self.progress))
            config = pace.config.squeezed(results[0][1].steps)
            jobs = self._jobs(config, extensions)
        results += self._results(jobs[len(results) :])
        networks_of_folds = self._networks(jobs, results)
        histories = [history for _, history in results[:: config.members]]
        validation = [
            job.validate(ensemble, self.splits)
            if config.members > 1
            else Estimate(own.validation[own.best], own.validation_error)
            for job, ensemble, own in zip(
                jobs[:: config.members], networks_of_folds, histories, strict=True
            )
        ]
        trained = Trained(config, networks_of_folds, histories, validation, wanted_steps)
        if config.settings.uncertainty:
            self._add_sigmas(trained)
        return trained

    def _add_sigmas(self, trained: Trained) -> None:
        configs, member = (
            (sigma_config(trained.config, own) for own in trained.networks),
            trained.config.members,
        )
        jobs = [
            Job(self.dataset, config, (), k, member, self._checkpoint(f"sigma-{k}"))
            for k, config in enumerate(configs)
        ]
        self.progress.start("Training the uncertainties", sum(j.config.recipe.steps for j in jobs))
        for job, (state, _), ensemble in zip(
            jobs, self._results(jobs), trained.networks, strict=True
        ):
            log_sigma = job.scorer(state).eval()
            calibrate(
                log_sigma, ensemble, training_set_of(self.dataset, self.splits, job.fold, member)
            )
            ensemble.log_sigma = log_sigma
        trained.sigma_model = jobs[0].config.model

    def add_references(self, trained: Trained, extensions: Sequence[Extension]) -> None:
        """Train the networks again without each extension that measures its effect that way."""
        for left_out in (
            each for each in extensions if each.has_reference and len(self.splits.test)
        ):
            others = [each for each in extensions if each is not left_out and not each.only_watches]
            jobs = self._jobs(trained.config, others, f"without-{left_out.name}-")
            stage = f"Training without {left_out.name}, to compare"
            self.progress.start(stage, trained.config.recipe.steps * len(jobs))
            trained.references[left_out.name] = self._networks(jobs, self._results(jobs))

    def _checkpoint(self, name: str) -> Checkpoint | None:
        return Checkpoint(self.checkpoints / f"{name}.safetensors") if self.checkpoints else None

    def _jobs(
        self, config: ResolvedConfig, extensions: Sequence[Extension], prefix: str = ""
    ) -> list[Job]:
        return [
            Job(self.dataset, config, extensions, k, m, self._checkpoint(f"{prefix}{k}-{m}"))
            for k in range(self.splits.folds.count)
            for m in range(config.members)
        ]

    def _results(self, jobs: list[Job]) -> list[tuple[State, History]]:
        if not self.workers.remote:
            return [job.run(self.splits, self.progress, self.ranks) for job in jobs]
        done = {}
        for position, result in self.workers.finished(Job.run, jobs):
            done[position] = result
            self.progress.advance(jobs[position].config.recipe.steps)
        return [done[position] for position in range(len(jobs))]

    def _networks(self, jobs: list[Job], results: list[tuple[State, History]]) -> FoldNetworks:
        each = [job.scorer(state) for job, (state, _) in zip(jobs, results, strict=True)]
        size = jobs[0].config.members
        return FoldNetworks(Ensemble(each[k : k + size]) for k in range(0, len(each), size))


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
        with own_torch_state(first.config.settings.device):
            check_network(first.learner(splits))
            self._plan(
                *affordable_steps(lambda: Trainer(first.learner(splits), ranks), seconds, networks)
            )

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
