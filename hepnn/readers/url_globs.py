"""Globs in URLs. fsspec's own have no `?` over HTTP, and pass over a folder whose listing fails."""

import glob
import html
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial
from urllib.parse import unquote, urljoin

from hepnn.core.errors import InputError
from hepnn.readers.remote import file_system, remote_status, retried

# A query is `?key=value`, or a word after the file's suffix as in `.root?raw`.
_QUERY = re.compile(r"(.*?)(\?[\w.%-]+=.*)|(.*\.\w+)(\?\w+)")
_SERVER = re.compile(r"(.*?://[^/]*/*)(.*)")
_LINK = re.compile(r"""(?i)<a\s[^>]*?href=["']([^"'?#]+)""")
_LISTING = re.compile(r"(?i)<(title|h1)>\s*(index of|directory listing)")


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
    names, complete = _listing(folder, query)
    # A folder's own index.html stands in place of its listing, and may link to anything.
    if not complete and not glob.has_magic(first):
        url = folder + first + "/" * bool(rest)
        if unquote(first) not in map(unquote, names) and _exists(url + query):
            names[first] = bool(rest)
    elif not complete and not names:
        raise InputError(
            f"{folder} shows a page that lists no files, such as an index.html. Name the files "
            "there without a wildcard, or leave that folder out of the glob"
        )
    for name, is_folder in names.items():
        plain, wanted = unquote(name), unquote(first)
        if first == "**":
            yield from _below(f"{folder}{name}/", parts, query, True) if is_folder else ()
        elif is_folder == bool(rest) and (plain == wanted or fnmatchcase(plain, wanted)):
            yield from _below(f"{folder}{name}/", rest, query, True) if rest else [folder + name]


def _exists(url: str) -> bool:
    try:
        remote_status(url)
    except Exception as error:
        if getattr(error, "status", 404 * isinstance(error, FileNotFoundError)) != 404:
            raise
        return False
    return True


def _listing(folder: str, query: str) -> tuple[dict[str, bool], bool]:
    """The names in a folder that aren't hidden, and whether each is a folder itself. Then whether
    these are known to be all."""
    complete = True
    system, path = file_system(folder + query)
    if folder.startswith(("http://", "https://")):
        page = retried(partial(system.cat_file, path)).decode(errors="replace")
        complete = bool(_LISTING.search(page))
        links = (urljoin(folder, html.unescape(link)) for link in _LINK.findall(page))
        inside = (link.removeprefix(folder) for link in links if link.startswith(folder))
        names = {link.rstrip("/"): link.endswith("/") for link in inside}
    else:
        entries = retried(partial(system.ls, path, detail=True))
        names = {e["name"].rpartition("/")[2]: e["type"] == "directory" for e in entries}
    return {n: kind for n, kind in names.items() if re.fullmatch(r"[^./][^/]*", n)}, complete
