"""A chunk with some branches replaced by their systematic variations."""

from collections.abc import Mapping

from hepnn.core.chunk import Chunk
from hepnn.core.columns import Column
from hepnn.core.errors import ExpressionError, suggestion
from hepnn.events.branches import stored_name
from hepnn.events.scopes import EventScope
from hepnn.workflow.schema import Selection


def varied(chunk: Chunk, replaced: Mapping[str, str], selection: Selection) -> Chunk:
    """The expressions see the nominal branches, so `Jet_pt: 1.03 * Jet_pt` works. What is
    `missing` stays so, where arithmetic on its placeholder would give a number."""
    if not replaced:
        return chunk
    texts = {}
    for name, text in replaced.items():
        if (stored := stored_name(chunk, name)) is None:
            message = f"there is no branch '{name}' to replace. {suggestion(name, chunk.names)}"
            raise ExpressionError(message)
        texts[stored] = text

    def read(name: str) -> Column:
        if name not in texts:
            return chunk[name]
        plain = Selection(missing=selection.missing, corrections=selection.corrections)
        with EventScope(chunk, plain) as scope:
            return scope.evaluate(texts[name])

    return Chunk(chunk.source, chunk.start, chunk.stop, chunk.names, read)
