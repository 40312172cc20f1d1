"""Puts the header together: the runtime, the printed functions and the tables that they use."""

import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.resources import files
from textwrap import indent
from typing import Any

import jinja2

from hepnn.core.layout import FEATURES
from hepnn.core.names import branch_name
from hepnn.events.branches import spellings
from hepnn.export.cpp.code import NoCppForm, function_body, literal, string
from hepnn.export.cpp.event import Event, Source
from hepnn.export.cpp.outputs import output_lines
from hepnn.export.cpp.rows import print_key, print_rows
from hepnn.inference.predictor import Predictor
from hepnn.readers.friends import is_qualified
from hepnn.writers.onnx_graph import MODEL_KEY, input_names

_RESERVED = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t
    char16_t char32_t class compl concept const consteval constexpr constinit const_cast continue
    co_await co_return co_yield decltype default delete do double dynamic_cast else enum explicit
    export extern false float for friend goto if inline int long mutable namespace new noexcept not
    not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires
    return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof union unsigned using virtual void
    volatile wchar_t while xor xor_eq linux unix errno stdin stdout stderr NULL NAN EOF B0"""


@dataclass(frozen=True)
class Header:
    file: str
    text: str
    arguments: list[Source]


def namespace(run: str) -> str:
    """The run's name as a C++ one: tt-H becomes tt_H, and 2018 run_2018."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", run).strip("_")
    if not name or name[0].isdigit():
        return f"run_{name}".rstrip("_")
    return f"{name}_" if name in _RESERVED.split() else name


def runtime(*names: str) -> str:
    return "\n".join(files(__package__).joinpath(name).read_text("utf-8") for name in names)


def printed(event: Event, *functions: Callable[[], None]) -> tuple[list[str], list[Source]]:
    """The body of each function, and the sources that they read."""
    bodies = []
    for function in functions:
        with function_body() as body:
            function()
        bodies.append(body.text())
    text, sources = event.numbered("\n\0\n".join(bodies))
    return text.split("\n\0\n"), sources


def cpp_header(predictor: Predictor, run: str) -> Header:
    described, named = predictor.description, predictor.named
    if described.branches is None:
        raise NoCppForm("the model doesn't know its branches, which came with hepnn 0.4")
    event, layout = Event(described.branches), described.layout
    (key, rows), sources = printed(
        event,
        lambda: print_key(event, described.selection, described.identity),
        lambda: print_rows(event, described),
    )
    shapes = {FEATURES: (0, len(layout.numbers))}
    shapes |= {g.name: (-1 if g.is_list else 1, len(g.channels)) for g in layout.groups}
    shapes |= {image.name: (image.height, image.width) for image in layout.images}
    earlier = {
        f"{name}_{output}": f"an output of the run '{name}'"
        for name, model in predictor.earlier.items()
        for output in (*model.names, "selected")
    }
    sources = [Source(s.name, s.type, earlier.get(s.name, s.meaning)) for s in sources]
    found = [_found(source, predictor) for source in sources]
    shared = runtime("numbers.h", "lists.h", "four_vectors.h", "event.h", "model.h", "frame.h")
    environment = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"string": string, "strings": _strings, "double": _double, "text": str}
    text = environment.from_string(runtime("header.h.jinja")).render(
        name=namespace(run),
        runtime=shared,
        version=f"hepnn_{hashlib.sha256(shared.encode()).hexdigest()[:8]}",
        described=described,
        digest=predictor.digest,
        model_key=MODEL_KEY,
        key=key,
        rows=rows,
        outputs=indent("\n".join(output_lines(named)), "  "),
        sources=found,
        tensors=[
            (name, any(layout.origins_of(tensor)), *shapes[tensor])
            for tensor, name in input_names(layout).items()
        ],
        named=named,
        indices=layout.assignment.daughters if layout.assignment else (),
    )
    return Header(f"{run}.h", text + "\n", [source for source, *_ in found if source.meaning])


def _found(source: Source, predictor: Predictor) -> tuple[Source, list[str], list[str], Any]:
    """With the names that a file may have for it, those that are renamed to it, and its default."""
    name, samples = source.name, predictor.description.samples
    if source.meaning:
        return source, [name], [], None
    default = None if source.type.depth else predictor.defaults.get(name)
    olds = [old for old, new in predictor.rename.items() if new == name]
    own = [*spellings(name), branch_name(name)]
    if any(map(is_qualified, olds)) or any(name in sample.rename for sample in samples):
        # A file's own branch of that name is another one, at least in some samples.
        inverse = ({new: old for old, new in sample.rename.items()} for sample in samples)
        own, olds = [], sorted({each.get(name, name) for each in inverse})
        if len(olds) > 1:
            meaning = f"{name} as the file's sample has it, from {' or '.join(olds)}"
            argument = f"{branch_name(name)}_"
            return Source(argument, source.type, meaning), [argument], [], None
    olds += map(branch_name, list(olds))
    return source, [*dict.fromkeys(own)], [*dict.fromkeys(olds)], default


def _strings(texts: Iterable[str]) -> str:
    return f"{{{', '.join(map(string, texts))}}}"


def _double(value: float | None) -> str:
    return "std::nullopt" if value is None else literal(value).text
