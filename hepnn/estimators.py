"""hepnn's networks as scikit-learn estimators, for a matrix of numbers."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hepnn.core.columns import Array
from hepnn.core.errors import HepnnError, InputError, WorkflowError
from hepnn.core.layout import FEATURES, Layout
from hepnn.core.registry import Registrations
from hepnn.datasets.training_set import TrainingSet
from hepnn.evaluation.regression import residuals_of
from hepnn.events.table import Table
from hepnn.models.catalogue import MODELS
from hepnn.models.scorer import Ensemble, FoldNetworks
from hepnn.models.torch_state import own_torch_state
from hepnn.tasks.angles import angle_start
from hepnn.tasks.classify import classification
from hepnn.training.config import resolve
from hepnn.training.extensions.catalogue import EXTENSIONS
from hepnn.training.fitting import fit_network
from hepnn.training.learner import Learner
from hepnn.training.losses import Distance
from hepnn.training.objective import Objective
from hepnn.workflow.learning import Model, Train
from hepnn.workflow.validation import validated

_MODEL_KEYS = ("hidden", "activation", "dropout")
_TRAIN_KEYS = ("epochs", "batch_size", "learning_rate", "weight_decay")
_MATRIX = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}
FEWEST_VALIDATING = 5  # of each class; fewer couldn't choose an epoch, and are better trained on


class _Refusal(HepnnError, ValueError):
    """scikit-learn expects a ValueError."""


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except (HepnnError, ValueError) as error:
        raise _Refusal(str(error)) from error


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        model: str | Mapping[str, Any] = "dnn",
        *,
        hidden: Sequence[int] | None = None,
        activation: str | None = None,
        dropout: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        train: Mapping[str, Any] | None = None,
        validation_fraction: float = 0.1,
        random_state: Any = 0,
    ) -> None:
        self.model, self.hidden, self.activation, self.dropout = model, hidden, activation, dropout
        self.epochs, self.batch_size, self.train = epochs, batch_size, train
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.validation_fraction, self.random_state = validation_fraction, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """A registered model goes along, as to the processes of `n_jobs`. The network is rebuilt
        from its weights, since its class may have no importable name."""
        state = {key: x for key, x in super().__getstate__().items() if key != "_scorer"}
        name = self.model.get("type") if isinstance(self.model, Mapping) else self.model
        return state | ({"_registered": Registrations()} if name in list(MODELS.registered) else {})

    def _settings(self) -> tuple[Model, Train]:
        def given(keys: Sequence[str]) -> dict[str, Any]:
            values = {key: getattr(self, key) for key in keys}
            return {k: np.asarray(v).tolist() for k, v in values.items() if v is not None}

        keys = dict(self.model) if isinstance(self.model, Mapping) else {"type": self.model}
        model = validated(Model, keys | given(_MODEL_KEYS))
        train = validated(Train, dict(self.train or {}) | given(_TRAIN_KEYS))
        unsupported = (*EXTENSIONS.entries, "extensions", "reweight", "max_time", "seed")
        unsupported += ("uncertainty",)
        values = dict(train) | {"start_from": train.earlier_run, "ensemble": model.ensemble}
        for key in (key for key in (*unsupported, "ensemble") if values[key]):
            raise WorkflowError(f"an estimator takes no '{key}'; hepnn.train does")
        if not 0 <= self.validation_fraction < 1:
            raise WorkflowError("validation_fraction has to be at least 0 and below 1")
        if (model.type or "").lower() == "autoencoder":
            raise WorkflowError("an autoencoder neither classifies nor regresses")
        return model, train

    def _fit(
        self, x: Array, values: dict[str, Array], sample_weight: Any, objective: Objective
    ) -> Array:
        """Returns each class's total weight."""
        (model, train), label = self._settings(), values["label"]
        if train.loss and (train.loss == "cross_entropy") == objective.regression:
            raise WorkflowError("classify with cross_entropy; the other losses regress")
        weight = np.ones(len(x)) if sample_weight is None else sample_weight
        weight = check_array(weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
        if weight.shape != label.shape:
            raise InputError(f"sample_weight has the shape {weight.shape}, for {len(x)} rows")
        totals = np.bincount(label, weight)
        signs = {"signed": weight, "absolute": np.abs(weight), "drop": weight.clip(min=0)}
        weight = signs[train.negative_weights]
        random = check_random_state(self.random_state)
        held = self._validating(label, weight, random)
        rows = np.flatnonzero(~held & (weight != 0))
        trained = np.bincount(label[rows], weight[rows], len(totals))
        if not (np.minimum(trained, totals) > 0).all():
            raise InputError("each class needs a total weight above zero")
        self.centre_ = np.nanmedian(np.where(np.isnan(x[rows]).all(0), 0, x[rows]), axis=0)
        balanced = weight * (len(rows) / len(totals) / trained)[label]
        table = Table(
            {FEATURES: self._centred(x)},
            values | {"training_weight": balanced.astype(np.float32)},
        )
        names = tuple(f"x{k}" for k in range(x.shape[1]))
        gaps = tuple(names[k] for k in np.flatnonzero(np.isnan(x).any(0)))
        layout = Layout(names, angles=objective.angles, gaps=gaps)
        largest = np.bincount(label[rows]).max() / len(rows)
        self.config_ = resolve(objective, layout, model, train, len(rows), largest_class=largest)
        seed, signed = int(random.randint(2**31)), bool((weight < 0).any())
        events = TrainingSet(table, rows, np.flatnonzero(held), len(rows), seed, signed=signed)
        with own_torch_state(self.config_.settings.device):
            learner = Learner(self.config_, events)
            self.history_ = fit_network(learner)
        self.weights_ = {name: x.cpu().numpy() for name, x in learner.scorer.state_dict().items()}
        self._scorer = Ensemble([learner.scorer.cpu()])
        return totals

    def _centred(self, x: Array) -> Array:
        """Networks take float32, in which a large offset, as of a time stamp, leaves no digits."""
        return np.ascontiguousarray(x - self.centre_, np.float32)

    def _validating(self, label: Array, weight: Array, random: Any) -> Array:
        """The same share of each class."""
        held = np.zeros(len(label), bool)
        for k in range(label.max() + 1):
            own = random.permutation(np.flatnonzero((label == k) & (weight != 0)))
            if (count := int(self.validation_fraction * len(own))) < FEWEST_VALIDATING:
                return np.zeros(len(label), bool)
            held[own[:count]] = True
        return held

    def _scores(self, x: Any) -> Array:
        check_is_fitted(self, "weights_")
        with _refusing():
            x = validate_data(self, x, reset=False, **_MATRIX)
            if (scorer := vars(self).get("_scorer")) is None:
                with own_torch_state():
                    scorer = Ensemble([self.config_.build(0)])
                    scorer.stored.load_state_dict(
                        {n: torch.tensor(w) for n, w in self.weights_.items()}
                    )
                self._scorer = scorer
            return FoldNetworks([scorer]).scores_by(
                0, {FEATURES: self._centred(x)}, np.arange(len(x))
            )


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """One network that classifies the rows of a matrix. NaN is a missing value.

    It has no folds of its own: test it on other rows, as with scikit-learn's cross-validation.
    Its probabilities are for the classes' shares of the training weight, as is usual in
    scikit-learn, whereas a run's `score` is for equal shares.

    Args:
        model: A model's type, or a dict of the keys under `model`.
        hidden: As `model.hidden`. This, `activation` and `dropout` are short for those keys.
        epochs: As `train.epochs`. This, `batch_size`, `learning_rate` and `weight_decay` are short
            for those keys. What is None is chosen for the number of rows.
        train: A dict of further keys under `train`, such as `optimizer`.
        validation_fraction: The share of the rows that chooses the best epoch.
        random_state: The seed.

    Examples:
        >>> import hepnn
        >>> x = np.random.default_rng(0).normal(size=(2000, 2))
        >>> fitted = hepnn.Classifier(hidden=[16]).fit(x, x[:, 0] > x[:, 1])
        >>> fitted.predict([[2, -2], [-2, 2]]).tolist()
        [True, False]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on rows `X` with the classes `y`. Weights may be negative."""
        with _refusing():
            x, y = validate_data(self, X, y, **_MATRIX)
            check_classification_targets(y)
            self.classes_, label = np.unique(y, return_inverse=True)
            if len(self.classes_) < 2:
                raise InputError("y has only one class")
            totals = self._fit(
                x, {"label": label}, sample_weight, classification(len(self.classes_))
            )
        self.class_prior_ = totals / totals.sum()
        return self

    def predict_proba(self, X: Any) -> Array:
        """[rows, classes], in the order of `classes_`."""
        scores = self._scores(X)
        balanced = np.c_[scores, 1 - scores] if scores.shape[1] == 1 else scores
        weighted = balanced * self.class_prior_
        return np.asarray(weighted / weighted.sum(1, keepdims=True), np.float32)

    def predict(self, X: Any) -> Array:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[likeliest])


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """One network that predicts one or more numbers. Its arguments are those of `Classifier`.

    Examples:
        >>> import hepnn
        >>> x = np.random.default_rng(0).uniform(-1, 1, (2000, 1))
        >>> fitted = hepnn.Regressor(hidden=[16]).fit(x, 3 * x[:, 0] + 1)
        >>> round(float(fitted.predict([[0.5]])[0]), 1)
        2.5
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on rows `X` with the targets `y`: a number or a row of numbers for each."""
        with _refusing():
            x, y = validate_data(self, X, y, multi_output=True, y_numeric=True, **_MATRIX)
            targets, self.target_shape_ = y.reshape(len(y), -1).astype(np.float64), y.shape[1:]
            rows = np.random.default_rng(0).permutation(len(x))
            starts = [angle_start(target, x.T, rows) for target in targets.T]
            self.target_centre_ = np.median(targets, axis=0) * [s is None for s in starts]
            values = {"label": np.zeros(len(y), int), "targets": targets - self.target_centre_}
            objective = Objective(Distance, targets.shape[1], loss_name="mse").with_angles(starts)
            self._fit(x, values, sample_weight, objective)
        return self

    def predict(self, X: Any) -> Array:
        """In the shape and the units of `y`."""
        return np.reshape(self._scores(X) + self.target_centre_, (-1, *self.target_shape_))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², with an angle's residuals wrapped."""
        predicted = self._scores(X) + self.target_centre_
        truth = np.asarray(y, np.float64).reshape(predicted.shape)
        residuals = residuals_of(truth, predicted, self.config_.layout.angles)
        return float(r2_score(truth, truth + residuals, sample_weight=sample_weight))
