"""A workspace's likelihood in pyhf, with torch's gradients, and its minima."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize

from hepnn.core.columns import Array
from hepnn.core.errors import HepnnError, import_extra

STEP = 1e-6


@dataclass
class Minimum:
    parameters: Array
    twice_nll: float


class Likelihood:
    """`data` is always the bins' contents followed by the constraints' auxiliary data."""

    def __init__(self, workspace: Any) -> None:
        self.model = workspace.model(validate=False)
        config = self.config = self.model.config
        self.observed = np.array(workspace.data(self.model), float)
        self.poi, self.names = int(config.poi_index), list(config.par_names)
        self.nominal, self.fixed = (
            np.array(config.suggested_init(), float),
            config.suggested_fixed(),
        )
        self.bounds = np.array(config.suggested_bounds(), float)
        self.highest = float(self.bounds[self.poi, 1])
        # In units of their rough errors, all parameters suit the minimiser equally.
        self.scale, start = np.ones(len(self.names)), self.at_strength(self.nominal, 0)
        curvature = np.diag(self.hessian(start, self.expected(start)))
        self.scale = np.minimum(
            np.abs(curvature / 2).clip(min=1e-30) ** -0.5, np.ptp(self.bounds, 1)
        )

    def prior(self, number: int) -> dict[str, float | None]:
        """A parameter's value before the fit, and its error if it has a constraint."""
        name = next(n for n in self.config.par_order if number < self.config.par_slice(n).stop)
        own, place = self.config.param_set(name), number - self.config.par_slice(name).start
        error = float(own.width()[place]) if own.constrained else None
        return {"prefit": self.nominal[number], "prefit_error": error}

    def at_strength(self, parameters: Array, strength: float) -> Array:
        return np.where(np.arange(len(parameters)) == self.poi, strength, parameters)

    def expected(self, parameters: Array) -> Array:
        """The Asimov data."""
        return np.asarray(self.model.expected_data(torch.from_numpy(parameters)))

    def slopes(self, parameters: Array) -> Array:
        """[parameter, bin]: how the expected yields change."""
        steps, bins = np.diag(STEP * self.scale), self.config.nmaindata
        shifts = np.array([self.expected(parameters + step) for step in steps]) - self.expected(
            parameters
        )
        return np.asarray(shifts[:, :bins] / np.diag(steps)[:, None])

    def by_sample(self, parameters: Array) -> dict[str, Array]:
        tensor = torch.from_numpy(parameters)
        yields = self.model.main_model.expected_data(tensor, return_by_sample=True)
        return dict(zip(self.config.samples, np.asarray(yields), strict=True))

    @torch.enable_grad()
    def twice_nll(self, parameters: Array, data: Array) -> tuple[float, Array]:
        """And its gradient."""
        tensor = torch.tensor(parameters, requires_grad=True)
        value = -2 * self.model.logpdf(tensor, torch.from_numpy(data))[0]
        return value.item(), torch.autograd.grad(value, tensor)[0].numpy()

    def hessian(self, parameters: Array, data: Array) -> Array:
        gradient, steps = self.twice_nll(parameters, data)[1], np.diag(STEP * self.scale)
        rows = [self.twice_nll(parameters + step, data)[1] - gradient for step in steps]
        matrix = np.array(rows) / np.diag(steps)[:, None]
        return np.asarray((matrix + matrix.T) / 2)

    def covariance(self, parameters: Array, data: Array) -> Array:
        free, covariance = ~np.array(self.fixed), np.zeros((len(parameters),) * 2)
        scale = np.outer(self.scale[free], self.scale[free])
        curvature = self.hessian(parameters, data)[np.ix_(free, free)] * scale
        covariance[np.ix_(free, free)] = 2 * np.linalg.pinv(curvature, hermitian=True) * scale
        return covariance

    def fit(self, data: Array, start: Array, held: Mapping[int, float] | None = None) -> Minimum:
        """`held` are the values of further fixed parameters, by their numbers."""
        start, free = start.copy(), ~np.array(self.fixed)
        for number, value in (held or {}).items():
            start[number], free[number] = value, False
        offset, scale = self.twice_nll(start, data)[0], self.scale[free]

        def moved(shift: Array) -> Array:
            parameters = start.copy()
            parameters[free] += shift * scale
            return parameters

        def objective(shift: Array) -> tuple[float, Array]:
            value, gradient = self.twice_nll(moved(shift), data)
            return (value - offset) / 2, gradient[free] * scale / 2

        if not free.any():
            return Minimum(start, offset)
        bounds = (self.bounds[free] - start[free, None]) / scale[:, None]
        options = {"ftol": 1e-8, "maxiter": 3000}
        found = minimize(
            objective, 0 * scale, method="SLSQP", jac=True, bounds=bounds, options=options
        )
        if not found.success or not np.isfinite(found.fun):
            raise HepnnError(
                f"a fit didn't converge ({found.message}). 'hepnn templates' writes the model, "
                "and its checks may show the cause"
            )
        return Minimum(moved(found.x), 2 * found.fun + offset)


@contextmanager
def likelihood_of(workspace: dict[str, Any]) -> Iterator[Likelihood]:
    """pyhf's back end and torch's default precision are global, so both are put back."""
    pyhf = import_extra("pyhf", "'hepnn fit'", "fit")
    backend, dtype = pyhf.get_backend(), torch.get_default_dtype()
    pyhf.set_backend("pytorch", precision="64b")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Creating a tensor from a list")  # once, in pyhf
            yield Likelihood(pyhf.Workspace(workspace, validate=False))
    finally:
        pyhf.set_backend(*backend)
        torch.set_default_dtype(dtype)
