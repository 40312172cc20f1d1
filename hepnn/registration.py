"""Decorators that give a user's own code a name in workflows."""

from collections.abc import Callable
from typing import Any, TypeVar

from hepnn.core.errors import HepnnError

Entry = TypeVar("Entry", bound=Callable[..., Any])


def _decorator(name: str, add: Callable[[Any], None]) -> Callable[[Entry], Entry]:
    if not isinstance(name, str) or not name:
        raise HepnnError('give the name in brackets, as in @hepnn.register_model("mine")')

    def register(entry: Entry) -> Entry:
        add(entry)
        return entry

    return register


def _require(entry: object, base: type) -> None:
    if not (isinstance(entry, type) and issubclass(entry, base)):
        raise HepnnError(f"{entry!r:.60} isn't a subclass of hepnn.plugins.{base.__name__}")


def register_model(name: str) -> Callable[[Entry], Entry]:
    """Make a torch module a `model.type`.

    It decorates a function or a class that takes the numbers of inputs and outputs, and then its
    keys under `model`. The module gets a standardised matrix of [rows, inputs] without missing
    values, and gives [rows, outputs]: logits, or standardised targets. A network that wants
    particles or images subclasses `hepnn.plugins.Network` instead.

    Args:
        name: The model's type.

    Examples:
        >>> import hepnn
        >>> from torch import nn
        >>> @hepnn.register_model("shallow")
        ... def shallow(inputs: int, outputs: int, *, width: int = 16) -> nn.Module:
        ...     return nn.Sequential(nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, outputs))
    """

    def add(make: Any) -> None:
        from hepnn.models.catalogue import MODELS
        from hepnn.models.wrapped import as_network

        MODELS.register(name, as_network(make))

    return _decorator(name, add)


def register_function(name: str) -> Callable[[Entry], Entry]:
    """Make a Python function available in expressions.

    It gets many events at a time, and has to treat each by itself. A number is a float64 NumPy
    array with NaN where it is missing, a list an awkward array, and a particle a `vector`. It
    returns a number, a list or a particle for each event.

    Args:
        name: What expressions call it.

    Examples:
        >>> import hepnn
        >>> @hepnn.register_function("balance")
        ... def balance(first, second):
        ...     return (first - second) / (first + second)
        >>> hepnn.read({"a": [3.0], "b": [1.0]}, define={"x": "balance(a, b)"}).x.tolist()
        [0.5]
    """

    def add(function: Callable[..., Any]) -> None:
        from hepnn.events.arrays import on_columns
        from hepnn.expressions.functions import FUNCTIONS, canonical

        if not name.isidentifier() or (canonical(name) != name and canonical(name) in FUNCTIONS):
            raise HepnnError(f"'{name}' can't name a function, or is a built-in one's spelling")
        FUNCTIONS.register(name, on_columns(name, function))

    return _decorator(name, add)


def register_reader(suffix: str) -> Callable[[Entry], Entry]:
    """Read the files with a suffix in your own way.

    It decorates a function from a path to all of the file's events: a dict of arrays, a DataFrame
    or an awkward array. For files too large for that, subclass `hepnn.plugins.Reader`.

    Args:
        suffix: Such as `json`.

    Examples:
        >>> import hepnn
        >>> import json, pathlib
        >>> @hepnn.register_reader("json")
        ... def read_json(path):
        ...     return json.loads(pathlib.Path(path).read_text())
        >>> _ = pathlib.Path("events.json").write_text('{"pt": [20.0, 35.0]}')
        >>> hepnn.read("events.json").pt.tolist()
        [20.0, 35.0]
    """

    def add(read: Any) -> None:
        from hepnn.readers.formats import register_suffix

        register_suffix(suffix, read)

    return _decorator(suffix, add)


def register_task(name: str) -> Callable[[Entry], Entry]:
    """Make a subclass of `hepnn.plugins.Task` a value of `task`.

    Args:
        name: That value. It becomes the class's `name`.

    Examples:
        >>> import hepnn
        >>> @hepnn.register_task("regress_only")
        ... class RegressOnly(hepnn.plugins.Regress):
        ...     def result_figures(self, results, metrics):
        ...         return iter(())
    """

    def add(task: Any) -> None:
        from hepnn.tasks.base import Task
        from hepnn.tasks.catalogue import TASKS

        _require(task, Task)
        TASKS.register(name, task)
        task.name = name

    return _decorator(name, add)


def register_extension(name: str) -> Callable[[Entry], Entry]:
    """Let `train.extensions.<name>` switch on a subclass of `hepnn.plugins.Extension`.

    Args:
        name: That key. Its value is the extension's `settings`.

    Examples:
        >>> import hepnn
        >>> @hepnn.register_extension("small_outputs")
        ... class SmallOutputs(hepnn.plugins.Extension):
        ...     def loss(self, learner, loss, outputs, targets):
        ...         return loss + self.settings * outputs.square().mean()
    """

    def add(extension: Any) -> None:
        from hepnn.training.extensions.base import Extension
        from hepnn.training.extensions.catalogue import EXTENSIONS

        _require(extension, Extension)
        EXTENSIONS.register(name, extension)

    return _decorator(name, add)
