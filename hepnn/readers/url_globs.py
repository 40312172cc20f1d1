"""Globs in URLs. fsspec's own have no `?` over HTTP, and pass over a folder whose listing fails."""

import glob
import html
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial
from urllib.parse import unquote, urljoin

from hepnn.readers.remote import file_system, retried

# A query is `?key=value`, or a word after the file's suffix as in `.root?raw`.
_QUERY = re.compile(r"(.*?)(\?[\w.%-]+=.*)|(.*\.\w+)(\?\w+)")
_SERVER = re.compile(r"(.*?://[^/]*/*)(.*)")
_LINK = re.compile(r"""(?i)<a\s[^>]*?href=["']([^"'?#]+)""")


def split_query(url: str) -> tuple[str, str]:
    """The URL without its query, and the query with its `?`. Any other `?` is a wildcard."""
    found = _QUERY.fullmatch(url)
    return (found[1] or found[3], found[2] or found[4]) if found else (url, "")


def url_matches(pattern: str) -> list[str]:
    """The URLs that match, each with the pattern's query."""
    url, query = split_query(pattern)
    parts = _SERVER.fullmatch(url)
    if parts is None or not glob.has_magic(parts[2]):
        return [pattern]
    return sorted({found + query for found in _below(parts[1], parts[2].split("/"), query)})


def _below(folder: str, parts: list[str], query: str, listed: bool = False) -> Iterator[str]:
    """Once a wildcard has matched a folder, what follows has to be `listed` there to exist."""
    first, *rest = parts
    if not first or not (listed or glob.has_magic(first)):
        yield from _below(f"{folder}{first}/", rest, query, listed) if rest else ()
        return
    if first == "**":
        yield from _below(folder, rest or ["*"], query, True)
    for name, is_folder in _listing(folder, query).items():
        plain, wanted = unquote(name), unquote(first)
        if first == "**":
            yield from _below(f"{folder}{name}/", parts, query, True) if is_folder else ()
        elif is_folder == bool(rest) and (plain == wanted or fnmatchcase(plain, wanted)):
            yield from _below(f"{folder}{name}/", rest, query, True) if rest else [folder + name]


def _listing(folder: str, query: str) -> dict[str, bool]:
    """The names in a folder that aren't hidden, and whether each is a folder itself."""
    system, path = file_system(folder + query)
    if folder.startswith(("http://", "https://")):
        page = retried(partial(system.cat_file, path)).decode(errors="replace")
        links = (urljoin(folder, html.unescape(link)) for link in _LINK.findall(page))
        inside = (link.removeprefix(folder) for link in links if link.startswith(folder))
        names = {link.rstrip("/"): link.endswith("/") for link in inside}
    else:
        entries = retried(partial(system.ls, path, detail=True))
        names = {e["name"].rpartition("/")[2]: e["type"] == "directory" for e in entries}
    return {name: kind for name, kind in names.items() if re.fullmatch(r"[^./][^/]*", name)}
