"""Toy tables on which trees usually beat networks. Each gives the inputs, and which rows are signal."""

from functools import partial

import numpy as np


def _noise(random, rows, columns=3):
    return random.normal(size=(rows, columns))


def code(values, random, rows):
    codes = random.integers(values, size=rows)
    signal = random.random(rows) < random.beta(3, 3, values)[codes]
    return np.c_[codes, _noise(random, rows)], signal


def wide(columns, random, rows):
    x, signal = _noise(random, rows, columns), random.random(rows) < 0.5
    x[:, :4] += 0.7 * signal[:, None]
    return x, signal


def checkerboard(cells, random, rows):
    x = random.random((rows, 2))
    signal = ((x * cells).astype(int).sum(1) % 2 == 1) ^ (random.random(rows) < 0.1)
    return np.c_[x, _noise(random, rows)], signal


def ratio(random, rows):
    p, signal = 20 + random.exponential(40, rows), random.random(rows) < 0.5
    return np.c_[p, p * random.normal(1, np.where(signal, 0.005, 0.02))], signal


def stripes(random, rows):
    x = random.random(rows)
    signal = ((x * 40).astype(int) % 2 == 1) ^ (random.random(rows) < 0.1)
    return np.c_[x, _noise(random, rows)], signal


def peak(random, rows):
    signal, resonant = random.random((2, rows)) < 0.5
    mass = np.where(
        signal & resonant, random.normal(91, 0.2, rows), 50 + random.exponential(60, rows)
    )
    return np.c_[mass, _noise(random, rows)], signal


TOYS = {
    "A code with 60 values": partial(code, 60),
    "A code with 300 values": partial(code, 300),
    "4 useful inputs of 300": partial(wide, 300),
    "4 useful inputs of 401": partial(wide, 401),
    "8 × 8 checkerboard": partial(checkerboard, 8),
    "13 × 13 checkerboard": partial(checkerboard, 13),
    "Two momenta with a narrow ratio": ratio,
    "40 stripes": stripes,
    "A narrow peak": peak,
}
