"""Prints what the `Plan` does to one event: its fold's key, its cuts and its inputs."""

from hepnn.core.layout import FEATURES, Group, Image, Layout
from hepnn.events.branches import spelling_among
from hepnn.events.folds import Identity
from hepnn.events.particle_lists import SOURCE_INDEX
from hepnn.export.cpp.code import Code, NoCppForm, integer, let, loop, repeat, statement, string
from hepnn.export.cpp.event import Event
from hepnn.export.cpp.expressions import Scope
from hepnn.export.cpp.particle_lists import ONLY, numbered
from hepnn.export.cpp.scopes import EventScope, RowScope
from hepnn.export.cpp.values import (
    List,
    Number,
    Particle,
    Value,
    as_list,
    innermost,
    list_of,
    number,
    particle,
)
from hepnn.features.kinematics import LONGITUDINAL
from hepnn.training.description import Description
from hepnn.workflow.schema import Selection
from hepnn.writers.onnx_graph import input_names


def print_key(event: Event, selection: Selection, identity: Identity) -> None:
    """The hash of docs/physics.md."""
    scope, key = EventScope(event, selection, raw=True), Code("Key(0)")
    for text in identity.ids:
        value = _hashable(scope.evaluate(text), text)
        # Delphes and EDM4hep store the event's header as a list of one.
        value = value.at(integer(0)) if isinstance(value, List) else value
        key = let("mix({} ^ id_bits({}))", key, number(value).code)
    if not identity.ids:
        for name in _hashed_branches(event, identity):
            key = key + _content(_hashable(scope.stored(name), name))
        key = let("mix({})", key)
    statement("return {};", key)


def _hashable(value: Value, text: str) -> Value:
    if number(innermost(value)).kind == "U":
        raise NoCppForm(f"the fold is a hash of '{text}', which is text")
    return value


def _hashed_branches(event: Event, identity: Identity) -> list[str]:
    for branches in identity.branches:
        found = [name for branch in branches if (name := spelling_among(event.names, branch))]
        if len(found) == len(branches):
            return found
    raise NoCppForm("the fold is a hash of branches that its first sample lacks")


def _content(value: Value) -> Code:
    if not isinstance(value, List):
        return let("mix(float_bits({}))", number(value).double)

    def element(index: Code) -> Code:
        own, term = value[index], let("mix({} + Key({}))", _content(value[index]), index)
        return let("{} ? {} : Key(0)", own.holds, term) if isinstance(own, Number) else term

    return loop("sum_of({}, {})", value.size, element)


def print_rows(event: Event, described: Description) -> None:
    """For the event, or for each of its particles: the cuts, the inputs and the network's call."""
    scope = EventScope(event, described.selection)
    if not described.selection.each:
        statement("rows.expect(1);")
        _print_row(scope, described, integer(0))
        return
    ((name, source),) = described.selection.each.items()
    lists = list_of(scope.source(source))
    known = scope.source_counts.get(source)
    statement("rows.expect({});", slots := known or lists.size)

    def row(index: Code) -> None:
        place = particle(lists[index]).field(SOURCE_INDEX) if known else Number(index, "i")
        slot = let("int({})", number(place).code)
        _print_row(RowScope(scope, name, lists[index], slot, slots), described, slot)

    repeat(lists.size, row)


def _print_row(scope: Scope, described: Description, slot: Code) -> None:
    for text in described.selection.select:
        statement("if (!{}) return;", number(scope.evaluate(text)).holds, remark=text)
    inputs = {text: scope.evaluate(text) for text in described.selection.inputs}
    for text, value in list(inputs.items()):
        if isinstance(value, Particle) and "constituents" in value.fields:
            inputs[f"{text}.constituents"] = value.field("constituents")
    layout = described.layout
    tensors = {name: integer(place) for place, name in enumerate(input_names(layout))}
    for name in layout.numbers:  # parameters come last, and are set for each point
        _put(tensors[FEATURES], number(inputs[name]).double if name in inputs else 0.0, name)
    for group in layout.groups:
        _print_particles(tensors[group.name], as_list(inputs[group.name]), group, layout)
    for image in layout.images:
        _print_image(tensors[image.name], list_of(inputs[image.name]), image)
    statement("rows.score({});", slot)


def _put(tensor: Code, value: Code | float, name: str) -> None:
    statement("rows.put({}, {}, {});", tensor, value, Code(string(name)))


def _print_particles(tensor: Code, lists: List, group: Group, layout: Layout) -> None:
    """The first of a sorted list, or the hardest of an unsorted one."""
    limit, content = integer(group.size), particle(lists.content)
    if assigned := layout.assignment and layout.assignment.source == group.name:
        lists = numbered(lists, ONLY)
    if content.view.ordered or not content.components or not group.is_list:
        seen = List(let("std::min({}, {})", lists.size, limit), lists.__getitem__)
    else:
        hardest = loop("hardest({}, {}, {})", lists.size, limit, lambda i: particle(lists[i])["pt"])
        seen = lists.reordered(hardest)

    def put(index: Code) -> None:
        each = particle(seen[index])
        for channel in group.channels:
            unknown = group.momentum == "transverse" and channel in (*LONGITUDINAL, "mass")
            if channel in group.attributes:
                _put(tensor, number(each.field(channel)).double, f"{group.name}.{channel}")
            else:
                _put(tensor, 0.0 if unknown else each[channel], f"{group.name}.{channel}")
        if assigned:
            statement("rows.sources.push_back(int({}));", number(each.field(SOURCE_INDEX)).code)

    repeat(seen.size, put)


def _print_image(tensor: Code, rows: List, image: Image) -> None:
    def line(y: Code) -> None:
        pixels = list_of(rows[y])
        width = let("same_size({}, {})", pixels.size, integer(image.width))
        repeat(width, lambda x: _put(tensor, number(pixels[x]).double, image.name))

    repeat(let("same_size({}, {})", rows.size, integer(image.height)), line)
