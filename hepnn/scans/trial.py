"""One training of one point, as a worker runs it."""

import json
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

from hepnn.core.publishing import staged
from hepnn.datasets.dataset import Dataset
from hepnn.datasets.splitting import split
from hepnn.evaluation.metrics import Metrics, as_json
from hepnn.inference.probing import predictor_of
from hepnn.inference.scores import score
from hepnn.studies.network_size import node_metrics
from hepnn.tasks.setup import TrainingSetup
from hepnn.training.fitting import Fitting
from hepnn.workflow.loading import save_workflow


@dataclass
class Trial:
    setup: TrainingSetup
    dataset: Dataset
    folder: Path
    """It appears when the trial is finished."""

    def result(self) -> Metrics | None:
        try:
            return dict(json.loads((self.folder / "trial.json").read_bytes()))
        except (OSError, ValueError):
            return None

    def run(self) -> Metrics:
        setup, dataset, checkpoints = (
            self.setup,
            self.dataset,
            self.folder.with_suffix(".checkpoints"),
        )
        splits, start = split(dataset), time.perf_counter()
        setup.check_events(dataset, splits)
        trained = setup.fit(Fitting(dataset, splits, checkpoints=checkpoints))
        result = trained.validation_loss.named("loss") | {
            "loss_name": trained.config.settings.loss,
            "seconds": time.perf_counter() - start,
            "parameters": trained.networks.parameters,
            "unfinished": trained.unfinished,
            "history": vars(trained.histories[0]),
            **node_metrics(dataset, splits, trained),
        }
        predictor = predictor_of(setup, dataset, splits, trained)
        if len(splits.test):
            with score(dataset, predictor) as scores:
                test = setup.task.test_metrics(scores.results(setup.task, splits))
            result["test"] = {key: value for key, value in test.items() if key != "roc"}
        with staged(self.folder) as partial:
            predictor.model.save(partial / "model")
            save_workflow(setup.resolved(dataset, splits, trained), partial / "workflow.yaml")
            (partial / "trial.json").write_text(json.dumps(as_json(result)), encoding="utf-8")
        shutil.rmtree(checkpoints, ignore_errors=True)
        dataset.forget_table()
        return dict(as_json(result))
