"""Which of a file's trees, or HDF5 groups, a name or a glob stands for."""

import re
from collections.abc import Collection
from fnmatch import fnmatchcase

from hepnn.core.errors import InputError, suggestion
from hepnn.readers.base import SeveralTrees

_DATA_FRAME = re.compile(r"^DF_\d+/")  # ALICE writes its tables again in each such folder


def matching(pattern: str, paths: Collection[str]) -> list[str]:
    """Sorted by name. As among files, a wildcard doesn't match a slash."""
    if pattern in paths:
        return [pattern]
    parts = pattern.split("/")
    return sorted(
        path
        for path in paths
        if path.count("/") == len(parts) - 1 and all(map(fnmatchcase, path.split("/"), parts))
    )


def chosen_trees(wanted: str | None, found: list[str], kind: str) -> list[str]:
    """Those that were asked for, or the only one."""
    if wanted is None and not found:
        raise InputError(f"the file holds no {kind}")
    if wanted is None and len(found) > 1:
        raise SeveralTrees(kind, _tables(found))
    if not (chosen := found if wanted is None else matching(wanted, found)):
        raise InputError(
            f"there is no {kind} '{wanted}'. {suggestion(str(wanted), _tables(found))}"
        )
    return chosen


def in_every_data_frame(tree: str) -> str:
    return _DATA_FRAME.sub("DF_*/", tree)


def _tables(trees: list[str]) -> list[str]:
    return list(dict.fromkeys(map(in_every_data_frame, trees)))
