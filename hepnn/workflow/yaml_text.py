"""YAML 1.2 to plain data, refusing what YAML would silently misread."""

import re
import warnings
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, events, nodes
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from hepnn.core.errors import KeyPath, WorkflowError

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_NODES = 100_000

_BLOCK_LIST = "Quote it, or write one item per line:\n  inputs:\n    - {}"
_HINTS = {
    r"(^\s*-|[:\[,])\s*[*`]": 'Quote a value that starts with * or a backtick: "*.root", "`a-b`"',
    r"(^\s*-|[:\[,])\s*!": 'Quote a value that starts with !: "!(a > 1)"',
    r"[\[{].*[\w)]\[": "Inside [...] or {...}, YAML takes [ for a new list. "
    + _BLOCK_LIST.format("jets[0].pt"),
    r"^```": "Remove the Markdown fence",
    r"^ *\t": "Indent with spaces, not tabs",
}


def parse_yaml(text: bytes | str, name: str) -> tuple[Any, dict[KeyPath, int]]:
    """The data, and the line of each key."""
    if len(text) > MAX_BYTES:
        raise WorkflowError(f"{name} is over {MAX_BYTES:,} bytes; is it a workflow?")
    try:
        with warnings.catch_warnings(action="ignore"):
            _screen(_yaml().parse(text), name)
            data = _yaml().load(text)
            return data, dict(_lines(_yaml().compose(text), ()))
    except MarkedYAMLError as error:
        mark = error.problem_mark
        source = text.decode(errors="replace") if isinstance(text, bytes) else text
        line = "".join(source.splitlines()[mark.line : mark.line + 1])
        hint = next((f". {fix}" for sign, fix in _HINTS.items() if re.search(sign, line)), "")
        if "\xa0" in source:
            hint += ". The file has non-breaking spaces; replace them with plain ones"
        problem = re.sub(r"(duplicate key \S+) with value.*", r"\1", error.problem, flags=re.S)
        raise WorkflowError(f"{name}, line {mark.line + 1}: {problem}{hint}") from None
    except (YAMLError, ValueError, TypeError, AssertionError) as error:
        raise WorkflowError(f"{name} isn't YAML in UTF-8: {str(error).splitlines()[0]}") from None


def _yaml() -> YAML:
    return YAML(typ="safe", pure=True)


def _screen(stream: Iterator[Any], name: str) -> None:
    """Walk the parser's events, so that nothing is built from a file that is refused."""
    anchors: dict[str, tuple[int, int]] = {}  # the nodes and the depth that each expands to
    opened: list[list[Any]] = []  # each open collection's event, first node and deepest level
    total = 0
    for event in stream:
        where = f"{name}, line {event.start_mark.line + 1}"
        if getattr(event, "tag", None) is not None:
            raise WorkflowError(
                f"{where}: YAML reads a leading ! as a tag and drops it. "
                'Quote the expression: "!(a > 1)"'
            )
        if isinstance(event, events.DocumentStartEvent) and event.version not in (None, (1, 2)):
            raise WorkflowError(f"{where}: workflows are YAML 1.2; remove the %YAML line")
        size, depth = 1, 0
        if isinstance(event, events.CollectionStartEvent):
            opened.append([event, total, len(opened)])
        elif isinstance(event, events.CollectionEndEvent):
            start, first, deepest = opened.pop()
            size, depth = 0, deepest - len(opened)
            anchors[start.anchor] = (total - first, depth)
        elif isinstance(event, events.AliasEvent):
            if any(start.anchor == event.anchor for start, *_ in opened):
                raise WorkflowError(f"{where}: the alias *{event.anchor} contains itself")
            size, depth = anchors.get(event.anchor, (1, 0))
        elif isinstance(event, events.ScalarEvent):
            anchors[event.anchor] = (1 + len(event.value) // 100, 0)
            in_flow = opened and opened[-1][0].flow_style and not event.style
            if in_flow and event.value.count("(") > event.value.count(")"):
                raise WorkflowError(
                    f"{where}: inside [...] or {{...}}, YAML splits '{event.value}, ...' at the "
                    f"comma. {_BLOCK_LIST.format('delta_r(a, b)')}"
                )
        total += size
        if opened:
            opened[-1][2] = max(opened[-1][2], len(opened) + depth)
        if len(opened) + depth > MAX_DEPTH:
            raise WorkflowError(f"{where}: nested more than {MAX_DEPTH} deep")
        if total > MAX_NODES:
            raise WorkflowError(f"{where}: more than {MAX_NODES:,} values, with aliases expanded")


def _lines(node: Any, key: KeyPath) -> Iterator[tuple[KeyPath, int]]:
    children = []
    if isinstance(node, nodes.MappingNode):
        children = [(str(name.value), name, value) for name, value in node.value]
    elif isinstance(node, nodes.SequenceNode):
        children = [(position, item, item) for position, item in enumerate(node.value)]  # type: ignore[misc]
    for part, start, child in children:
        yield (*key, part), start.start_mark.line + 1
        yield from _lines(child, (*key, part))
