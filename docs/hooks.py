"""Adapts the pages and the docstrings to MkDocs."""

import re

import griffe


def on_page_markdown(markdown: str, **_: object) -> str:
    """A table's `|` in code needs a backslash in the repository's viewer, and MkDocs prints it."""

    def unescaped(row: re.Match[str]) -> str:
        return re.sub(r"`[^`]+`", lambda code: code[0].replace(r"\|", "|"), row[0])

    return re.sub(r"^\|.*", unescaped, markdown, flags=re.M)


class Examples(griffe.Extension):
    """Only under the plural heading is a doctest shown as code."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            obj.docstring.value = re.sub(r"(?m)^Example:$", "Examples:", obj.docstring.value)
