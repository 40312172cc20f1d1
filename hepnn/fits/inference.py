"""Significances, limits and intervals from the profile likelihood, by the asymptotic formulae of
Cowan, Cranmer, Gross and Vitells (arXiv:1007.1727)."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtr, ndtri

from hepnn.core.columns import Array
from hepnn.evaluation.metrics import Metrics
from hepnn.fits.likelihood import Likelihood, Minimum

SIZE = 0.05  # of the test, for limits at 95% confidence
BANDS = (-2, -1, 0, 1, 2)
REFITTED = 10  # parameters at the top of the ranking


class Profile:
    """The likelihood of one set of data along the signal strength."""

    def __init__(self, likelihood: Likelihood, data: Array, start: Array) -> None:
        self.likelihood, self.data = likelihood, data
        self.best = likelihood.fit(data, start)
        self.strength = float(self.best.parameters[likelihood.poi])
        self._minima = {self.strength: self.best}

    @classmethod
    def asimov(cls, likelihood: Likelihood, parameters: Array, strength: float) -> "Profile":
        truth = likelihood.at_strength(parameters, strength)
        return cls(likelihood, likelihood.expected(truth), truth)

    def at(self, strength: float) -> Minimum:
        if strength not in self._minima:
            start = self._minima[min(self._minima, key=lambda known: abs(known - strength))]
            held = {self.likelihood.poi: strength}
            self._minima[strength] = self.likelihood.fit(self.data, start.parameters, held)
        return self._minima[strength]

    def distance(self, strength: float) -> float:
        """√(−2 Δ ln L): how many standard deviations that is from the best fit."""
        return float(np.sqrt(max(self.at(strength).twice_nll - self.best.twice_nll, 0)))

    def _upward(self, excess: Callable[[float], float]) -> float:
        """Where a rising function is 0. It is infinite if the model's range doesn't reach that."""
        low, highest = self.strength, self.likelihood.highest
        step = self.likelihood.scale[self.likelihood.poi]
        for known in sorted(x for x in self._minima if x > low):
            if excess(known) >= 0:
                return float(brentq(excess, low, known, xtol=1e-12, rtol=1e-3))
            low = known
        while low < highest:
            high = min(self.strength + 2 * max(low - self.strength, step), highest)
            if excess(high) >= 0:
                return float(brentq(excess, low, high, xtol=1e-12, rtol=1e-3))
            low = high
        return np.inf

    def above(self, distance: float) -> float:
        """The higher strength at that distance."""
        return self._upward(lambda strength: self.distance(strength) - distance)

    def interval(self) -> Metrics:
        """The best fit and its 68% interval, which ends at 0."""
        low = 0.0
        if self.distance(0) > 1:
            low = brentq(lambda x: self.distance(x) - 1, 0, self.strength, xtol=1e-12, rtol=1e-4)
        high = self.above(1)
        at_bound = self.strength < 1e-9 * self.likelihood.scale[self.likelihood.poi]
        return {"value": 0.0 if at_bound else self.strength, "low": low, "high": high}

    def expected_limits(self) -> list[float]:
        """For the Asimov data of the background: the CLs limits at each of BANDS."""
        return [self.above(ndtri(1 - SIZE * ndtr(band)) + band) for band in BANDS]

    def limit(self, background: "Profile") -> float:
        """By CLs, with q̃. `background` is the Asimov data without signal."""

        def excess(strength: float) -> float:
            seen, usual = self.distance(strength), max(background.distance(strength), 1e-9)
            deviation = seen if seen <= usual else (seen**2 + usual**2) / (2 * usual)
            return float(np.log(SIZE) - log_ndtr(-deviation) + log_ndtr(usual - deviation))

        return self._upward(excess)

    @cached_property
    def covariance(self) -> Array:
        return self.likelihood.covariance(self.best.parameters, self.data)

    def ranking(self) -> list[Metrics]:
        """How far the strength moves when each parameter is held one of its errors up or down.
        That follows from the covariance, and the leading ones are then fitted again."""
        likelihood, poi, best = self.likelihood, self.likelihood.poi, self.best.parameters
        errors = np.sqrt(np.diag(self.covariance).clip(min=0))
        shifts = self.covariance[poi] / np.where(errors > 0, errors, np.inf)
        order = [int(k) for k in np.argsort(-np.abs(shifts)) if k != poi and errors[k] > 0]
        ranking = []
        for place, k in enumerate(order):
            own = {"name": likelihood.names[k], "value": best[k], "error": errors[k]}
            for side, sign in (("up", 1), ("down", -1)):
                shift = sign * shifts[k]
                if place < REFITTED:
                    start = best + sign * self.covariance[k] / errors[k]
                    start = start.clip(*likelihood.bounds.T)
                    refitted = likelihood.fit(self.data, start, {k: start[k]})
                    shift = refitted.parameters[poi] - self.strength
                own[f"impact_{side}"] = shift
            ranking.append(own | likelihood.prior(k))
        return ranking
