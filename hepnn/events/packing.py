"""Evaluated inputs to the float32 arrays that a network takes."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hepnn.core.columns import Array, Column, Lists, Numbers, innermost
from hepnn.core.errors import ExpressionError
from hepnn.core.inputs import Inputs, channels_of, particle_lists
from hepnn.core.layout import FEATURES, Group, Image, Layout
from hepnn.expressions.operators import numbers
from hepnn.features.combinatorics import as_lists, particles_in
from hepnn.features.particles import Particles

DEFAULT_LIMIT = 100


def _is_image(column: Column) -> bool:
    grid = (
        isinstance(column, Lists) and isinstance(column.content, Lists) and column.content.content
    )
    return isinstance(grid, Numbers)


def _image_shape(name: str, column: Column) -> tuple[int, ...]:
    assert isinstance(column, Lists)
    assert isinstance(column.content, Lists)
    shape = [int(lists.counts.max(initial=0)) for lists in (column, column.content)]
    if len(column.content.content) != len(column) * shape[0] * shape[1]:
        raise ExpressionError(f"'{name}' is a list of lists of varying length, so it is no image")
    return len(column), *shape


def _pixels(name: str, column: Column) -> Array:
    values = numbers(innermost(column)).floats()
    return values.astype(np.float32).reshape(_image_shape(name, column))


def check_input(text: str, column: Column) -> None:
    """Refuse what is no number, particle, list of particles or image."""
    if isinstance(column, Numbers):
        column.floats()
    elif _is_image(column):
        _image_shape(text, column)
    elif isinstance(innermost(column), Numbers):
        raise ExpressionError(
            f"'{text}' is {column.describe()}. Pick one with [0], reduce it with sum, min or max, "
            "or make it an attribute of an entry under 'particles'"
        )
    elif isinstance(column, Lists) and isinstance(column.content, Lists):
        raise ExpressionError(f"'{text}' is a list of lists. Pick one with [0], or use 'each'")
    elif not (record := particles_in(column)).components and not record.view.attributes:
        raise ExpressionError(
            f"'{text}' holds several numbers. Pick one: .{', .'.join(record.fields)}"
        )


def channels(particles: Particles) -> dict[str, Array]:
    """What a network sees of each particle, in float64."""
    names = {"full": ("pt", "eta", "phi", "mass"), "transverse": ("pt", "phi"), "none": ()}
    seen = {name: particles[name] for name in names[particles.momentum]}
    return seen | {
        name: numbers(particles.field(name)).floats() for name in particles.view.attributes
    }


def unfolded(columns: Mapping[str, Column], nested: bool) -> dict[str, Column]:
    """The inputs in float64, with a column for each channel of a particle. A TTree has no lists
    of lists, so where the rows aren't events (`nested` is false) a list gives only its length."""
    flat: dict[str, Column] = {}
    for name, column in columns.items():
        if isinstance(column, Numbers):
            flat[name] = Numbers(column.floats())
        elif _is_image(column):
            pixels = _pixels(name, column)
            if nested:
                flat[name] = Lists(
                    np.arange(len(pixels) + 1) * pixels[:1].size, Numbers(pixels.ravel())
                )
        elif isinstance(column, Lists) and not nested:
            flat[f"count({name})"] = Numbers(column.counts.astype(np.float64))
        else:
            for channel, values in channels(particles_in(column)).items():
                part = Numbers(values)
                flat[f"{name}.{channel}"] = (
                    column.holding(part) if isinstance(column, Lists) else part
                )
    return flat


def visible(lists: Lists, limit: int) -> Lists:
    """The first `limit` particles of a sorted list, or the hardest of an unsorted one."""
    if lists.counts.max(initial=0) <= limit:
        return lists
    particles = particles_in(lists)
    keep = lists.positions < limit
    if not particles.view.ordered and particles.components:
        keep[lists.descending(particles["pt"])] = keep.copy()
    return lists.keep(keep)


def limit_of(name: str, lists: Lists, trained: Layout | None) -> int:
    """How many of the list's particles the network sees."""
    sizes = {group.name: group.size for group in trained.groups} if trained else {}
    return sizes.get(name) or particles_in(lists).view.limit or DEFAULT_LIMIT


def pack(
    columns: Mapping[str, Column], rows: int, trained: Layout | None = None
) -> tuple[Layout, Inputs, dict[str, int]]:
    """The inputs with their layout and, for each list, the rows in which it is longer than the
    network sees. `trained` is the layout of an existing network, whose list sizes and origins
    then apply."""
    shifts = trained.origins if trained else ()
    origins = dict(shifts)
    scalars = {name: column for name, column in columns.items() if isinstance(column, Numbers)}
    matrix = np.empty((rows, len(scalars)), np.float32)
    for position, (name, number) in enumerate(scalars.items()):
        if name in origins:
            matrix[:, position] = number.floats() - origins[name]
        else:
            matrix[:, position] = number.data if number.absent is None else number.floats()
    inputs: Inputs = {FEATURES: matrix}
    groups, images, truncated = [], [], {}
    for name, column in columns.items():
        if name in scalars:
            continue
        if _is_image(column):
            pixels = inputs[name] = _pixels(name, column)
            images += [Image(name, *pixels.shape[1:])] if rows else []
            continue
        whole = as_lists(column)
        limit = limit_of(name, whole, trained)
        lists = visible(whole, limit)
        particles = particles_in(lists)
        size = int(lists.counts.max(initial=1))
        is_list = isinstance(column, Lists)
        group = Group(name, size, particles.view.attributes, particles.momentum, is_list)
        seen = channels(particles)
        values = np.zeros((len(particles), len(group.channels)), np.float32)
        for attribute in (a for a in group.attributes if f"{name}.{a}" in origins):
            seen[attribute] = seen[attribute] - origins[f"{name}.{attribute}"]
        for position, channel in enumerate(group.channels):
            values[:, position] = seen.get(channel, 0)
        groups.append(group)
        inputs[name] = particle_lists(values, lists.offsets)
        truncated[name] = int(np.count_nonzero(whole.counts > limit))
    return Layout(tuple(scalars), tuple(groups), tuple(images), origins=shifts), inputs, truncated


def quantities(layout: Layout, inputs: Inputs, channels: int = 1) -> dict[str, Array]:
    """Numbers for each row that stand for the inputs: each number itself, an image's sum, a
    list's length, and the first `channels` of a particle or of a list's first one. The values
    are physical, and so in float64 where they have an origin."""

    def physical(column: Array, origin: float) -> Array:
        return column.astype(np.float64) + origin if origin else column

    columns = map(physical, np.asarray(inputs[FEATURES]).T, layout.origins_of(FEATURES))
    values = dict(zip(layout.numbers, columns, strict=True))
    for image in layout.images:
        values[f"sum({image.name})"] = np.nansum(np.asarray(inputs[image.name]), axis=(1, 2))
    for group in layout.groups:
        lists = inputs[group.name]
        assert isinstance(lists, Lists)
        if group.is_list:
            values[f"count({group.name})"] = lists.counts
        leading = np.where(lists.counts, lists.offsets[:-1], -1)
        origins = layout.origins_of(group.name)
        for number, channel in enumerate(group.channels[:channels]):
            name = f"{group.name}{'[0]' * group.is_list}.{channel}"
            column = Numbers(channels_of(lists)[:, number]).take(leading).data
            values[name] = physical(column, origins[number])
    return values


def shifted_quantities(layout: Layout, inputs: Inputs, channels: int = 1) -> dict[str, Array]:
    """The same from their origins, so that rows which a network tells apart differ in float32."""
    return quantities(replace(layout, origins=()), inputs, channels)


def count_missing(layout: Layout, inputs: Inputs) -> dict[str, int]:
    """For each input with missing values, in how many rows."""
    matrix = inputs[FEATURES]
    assert isinstance(matrix, np.ndarray)
    absent = np.isnan(matrix)
    absent = absent.sum(axis=0) if absent.any() else np.zeros(matrix.shape[1])
    counts = dict(zip(layout.numbers, absent, strict=True))
    for name, array in inputs.items():
        if isinstance(array, Lists):
            holes = np.asarray(np.isnan(channels_of(array)).any(axis=1))
            counts[name] = array.reduce(np.logical_or, holes, True).sum()
    return {name: int(count) for name, count in counts.items() if count}


def first_infinite(layout: Layout, inputs: Inputs) -> tuple[str, int] | None:
    """The name and row of an infinite input. What overflows float32 counts as one."""
    groups = {group.name: group for group in layout.groups}
    for name, array in inputs.items():
        infinite = np.isinf(channels_of(array) if isinstance(array, Lists) else array)
        if infinite.any():
            row, channel = np.argwhere(infinite)[0][:2]
            if not isinstance(array, Lists):
                return layout.numbers[channel] if name == FEATURES else name, int(row)
            owner = np.searchsorted(array.offsets, row, side="right") - 1
            return f"{name}.{groups[name].channels[channel]}", int(owner)
    return None
