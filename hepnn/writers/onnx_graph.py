"""A scorer as one ONNX file, for any number of rows and any list lengths."""

import contextlib
import copy
import io
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hepnn.core.columns import Array
from hepnn.core.errors import OutputError, import_extra
from hepnn.core.layout import FEATURES, Layout
from hepnn.core.names import branch_name
from hepnn.models.base import Network

OPSET = 18
IR_VERSION = 8  # the newest that ONNX Runtime 1.14 reads, which CMSSW 13 has
OUTPUT = "outputs"
MODEL_KEY = "hepnn_model"
"""In the metadata: the model's digest and the fold, by which a C++ header knows its networks."""


def input_names(layout: Layout) -> dict[str, str]:
    """From each of a batch's tensors to its name in the graph."""
    names = {FEATURES: FEATURES} if layout.numbers else {}
    for name in [group.name for group in layout.groups] + [image.name for image in layout.images]:
        plain = branch_name(name)
        while plain in (OUTPUT, *names.values()):
            plain += "_"
        names[name] = plain
    return names


def graph_inputs(layout: Layout, batch: dict[str, Array]) -> dict[str, Array]:
    """A network's batch as the graph takes it: with physical values. A tensor that has an origin
    is float64, so that a program which has rounded its values is refused by the runtime."""
    tensors = {}
    for key, name in input_names(layout).items():
        origins = layout.origins_of(key)
        tensors[name] = batch[key] + np.array(origins) if any(origins) else batch[key]
    return tensors


class _Padded(nn.Module):
    """Brings each list to the length that the network was trained with, so that only the number of
    rows varies inside. A traced loop or slice then can't freeze an example's length. It also
    subtracts the origins."""

    def __init__(self, scorer: nn.Module, layout: Layout) -> None:
        super().__init__()
        self.scorer, self.layout = scorer, layout

    def forward(self, tensors: list[Tensor]) -> Tensor:
        batch = dict(zip(input_names(self.layout), tensors, strict=True))
        for name, values in batch.items():
            if any(origins := self.layout.origins_of(name)):
                batch[name] = (values - torch.tensor(origins, dtype=torch.float64)).float()
        for group in self.layout.groups:
            if group.is_list:
                particles = batch[group.name]
                padded = nn.functional.pad(particles, (0, 0, 0, group.size), value=torch.nan)
                batch[group.name] = padded.index_select(1, torch.arange(group.size))
        result: Tensor = self.scorer(batch)
        return result


def _translations() -> dict[Any, Any]:
    """Where torch's own need operators that ONNX Runtime or ROOT's SOFIE lack, or are imprecise."""
    op, aten = import_extra("onnxscript", "Exporting", "onnx").opset18, torch.ops.aten

    def constant(value: float, like: Any) -> Any:
        return op.CastLike(op.Constant(value_floats=[float(value)]), like)

    def clamp(x: Any, min: Any = None, max: Any = None) -> Any:
        for bound, beyond in ((min, op.Less), (max, op.Greater)):
            if bound is not None:
                limit = constant(bound, x) if isinstance(bound, int | float) else bound
                x = op.Where(beyond(x, limit), limit, x)
        return x

    def isnan(x: Any) -> Any:
        return op.Not(op.Equal(x, x))

    def hypot(x: Any, y: Any) -> Any:
        return op.Sqrt(op.Add(op.Mul(x, x), op.Mul(y, y)))

    def hyperbolic(own: Any, combine: Any) -> Any:
        def apply(x: Any) -> Any:
            if x.dtype.bitwidth < 64:
                return own(x)
            return op.Mul(combine(op.Exp(x), op.Exp(op.Neg(x))), constant(0.5, x))

        return apply

    def cos(x: Any) -> Any:
        if x.dtype.bitwidth < 64:
            return op.Cos(x)
        half = op.Sin(op.Mul(x, constant(0.5, x)))
        return op.Sub(constant(1, x), op.Mul(constant(2, x), op.Mul(half, half)))

    def sort(x: Any, stable: bool = False, dim: int = -1, descending: bool = False) -> Any:
        return op.TopK(x, op.Constant(value_ints=[x.shape[dim]]), axis=dim, largest=int(descending))

    return {
        aten.isnan.default: isnan,
        aten.clamp.default: clamp,
        aten.clamp.Tensor: clamp,
        aten.cos.default: cos,
        aten.cosh.default: hyperbolic(op.Cosh, op.Add),
        aten.sinh.default: hyperbolic(op.Sinh, op.Sub),
        aten.hypot.default: hypot,
        aten.sort.stable: sort,
    }


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)


def write_graph(
    scorer: nn.Module, layout: Layout, example: dict[str, Array], path: Path, stamp: str
) -> None:
    names, lists = input_names(layout), {group.name for group in layout.groups if group.is_list}
    rows = torch.export.Dim("rows")
    shapes = [
        {0: rows} | ({1: torch.export.Dim(f"length{k}")} if name in lists else {})
        for k, name in enumerate(names)
    ]
    translations, exported = _translations(), copy.deepcopy(scorer).cpu()
    for network in [each for each in exported.modules() if isinstance(each, Network)]:
        network.prepare_export()
    with _quiet():
        try:
            program = torch.onnx.export(
                _Padded(exported, layout).eval(),
                ([torch.from_numpy(x) for x in graph_inputs(layout, example).values()],),
                input_names=list(names.values()),
                output_names=[OUTPUT],
                dynamic_shapes=(shapes,),
                custom_translation_table=translations,
                opset_version=OPSET,
                dynamo=True,
                optimize=False,  # it would take the 1e-20 that guards a division for 0
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = " ".join(str(error.__cause__ or error).split())[:400]
            raise OutputError(f"torch can't export this network: {cause}") from error
    assert program is not None
    optimizer = import_extra("onnxscript.optimizer", "Exporting", "onnx")
    with _quiet():
        optimizer.inline(program.model)
        for _ in range(2):
            optimizer.fold_constants(program.model, onnx_shape_inference=True)
            optimizer.remove_unused_nodes(program.model)
    model = program.model_proto
    for node in (
        *model.graph.node,
        *model.graph.value_info,
        *model.graph.input,
        *model.graph.output,
        model.graph,
    ):
        del node.metadata_props[:]  # stack traces, with this machine's paths
    model.ir_version = IR_VERSION
    model.metadata_props.add(key=MODEL_KEY, value=stamp)
    path.write_bytes(model.SerializeToString())


def run_graph(path: Path, layout: Layout, batches: list[dict[str, Array]]) -> list[Array]:
    runtime = import_extra("onnxruntime", "Exporting", "onnx")
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = runtime.InferenceSession(
            path.read_bytes(), options, providers=["CPUExecutionProvider"]
        )
        used = {each.name for each in session.get_inputs()}
        return [
            np.asarray(
                session.run(
                    None, {n: x for n, x in graph_inputs(layout, batch).items() if n in used}
                )[0]
            )
            for batch in batches
        ]
    except Exception as error:  # its exceptions share no base
        raise OutputError(f"ONNX Runtime can't run the exported network: {error}") from error
