"""A digest of a file inside the file, by which hepnn knows it as its own and unchanged.

It goes where the format's readers pass over it, and it moves with the file.
"""

import hashlib
from pathlib import Path

_ROOT_HEADER = 100  # bytes


def seal(path: Path, suffix: str) -> None:
    """`suffix` names the format: .root, .onnx, .json or .h."""
    if suffix == ".root":
        place, mark = _root_seal(path)
    else:
        content = path.read_bytes()
        place, mark = len(content), _trailer(content, suffix)
    with path.open("r+b") as file:
        file.seek(place)
        file.write(mark)


def is_sealed(path: Path) -> bool:
    with path.open("rb") as file:
        if path.suffix == ".root":
            header = file.read(_ROOT_HEADER)
            place, mark = _root_seal(path) if header.startswith(b"root") else (0, b"root")
            return header[place : place + len(mark)] == mark
        content = file.read()
    size = len(_trailer(b"", path.suffix))
    return content[-size:] == _trailer(content[:-size], path.suffix)


def _root_seal(path: Path) -> tuple[int, bytes]:
    """The header's UUID is a digest of all that follows the header. An extra key would show in
    listings, and hadd would copy it."""
    with path.open("rb") as file:
        header, digest = file.read(_ROOT_HEADER), hashlib.sha256(b"hepnn")
        while block := file.read(1 << 20):
            digest.update(block)
    large = int.from_bytes(header[4:8]) >= 1_000_000  # its three positions then have 64 bits
    return 59 if large else 47, digest.digest()[:16]


def _trailer(content: bytes, suffix: str) -> bytes:
    digest = hashlib.sha256(content).hexdigest()[:16]
    if suffix == ".onnx":  # the model's doc_string, which is the protobuf field 6
        text = f"hepnn export {digest}".encode()
        return bytes([6 << 3 | 2, len(text)]) + text
    # JSON has no comments and pyhf admits no extra key, so a last line spells the bits in blanks.
    # That suits C++ too.
    bits = f"{int(digest, 16):064b}"
    return f"\n{bits}\n".replace("0", " ").replace("1", "\t").encode()
