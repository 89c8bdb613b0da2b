"""From a path to its bytes, with a limit on how far compressed data may expand."""

import gzip
import io
import math
import os
import sys
import zipfile
import zlib
from typing import IO

from xpmetrics.cli.messages import InputError

MAX_LINE_BYTES = 2**20

# How each format starts.
PARQUET = b"PAR1"
NPY = b"\x93NUMPY"
ZIP = b"PK\x03\x04"
OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_GZIP = b"\x1f\x8b"
_UNSUPPORTED = {
    b"\xfd7zXZ": "xz data; decompress it first",
    b"\x28\xb5\x2f\xfd": "Zstandard data; decompress it first",
    b"BZh91AY": "bzip2 data; decompress it first",
    OLD_EXCEL: "an old or encrypted Excel workbook; save it as .xlsx or CSV",
}
_CHUNK_BYTES = 8 * MAX_LINE_BYTES

# Real scores shrink to about a third, so only repeats on a scale that is no data come near these.
_MOST_EXPANSION = 100
_ALWAYS_ALLOWED = 256 * 2**20


def read_bytes(path: str) -> tuple[str, bytes]:
    """The file's name in messages, and its whole content, with any gzip undone."""
    name = "standard input" if path == "-" else path
    try:
        data = _read_stream(sys.stdin.buffer) if path == "-" else _read_file(path)
        if data.startswith(_GZIP):
            packed = len(data)
            with gzip.open(io.BytesIO(data)) as unpacked:
                data = _read_stream(unpacked, _most_unpacked(packed))
            check_expansion(name, packed, len(data))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name}: the gzip data is damaged or cut short ({error})") from None
    except OSError as error:
        raise InputError(f"{name}: cannot read it: {error.strerror or error}") from None
    for start, description in _UNSUPPORTED.items():
        if data.startswith(start):
            raise InputError(f"{name}: this is {description}")
    return name, data


def open_zip(data: bytes, name: str) -> zipfile.ZipFile:
    """The archive behind an `.npz` file or a workbook, if its stated sizes are within the limit."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except zipfile.BadZipFile as error:
        raise InputError(f"{name}: the zip data is damaged or cut short ({error})") from None
    check_expansion(name, len(data), sum(member.file_size for member in archive.infolist()))
    return archive


def check_expansion(name: str, packed: int, unpacked: int) -> None:
    """Refuse a file of `packed` bytes that would take so many `unpacked` ones."""
    if unpacked > _most_unpacked(packed):
        raise InputError(
            f"{name}: it expands past the limit of {_ALWAYS_ALLOWED // 2**20} MiB or"
            f" {_MOST_EXPANSION} times its size, whichever is more; if that is meant, save it"
            " without compression"
        )


def _most_unpacked(packed: int) -> int:
    return max(_ALWAYS_ALLOWED, _MOST_EXPANSION * packed)


def _read_file(path: str) -> bytes:
    with io.FileIO(path) as raw, io.BufferedReader(raw) as file:
        if not (os.path.isfile(path) and b"\n" in file.peek()):
            return _read_stream(file)
        raw.seek(0)  # Through the buffer, the whole content would be copied once more.
        return raw.readall()


def _read_stream(stream: IO[bytes] | gzip.GzipFile, most: float = math.inf) -> bytes:
    """All of a stream, or just enough of it to show that it has more than `most` bytes."""
    content = io.BytesIO()
    chunk = stream.read(_CHUNK_BYTES)
    is_text = not chunk.startswith((PARQUET, NPY, ZIP, _GZIP))
    while chunk and content.tell() <= most:
        content.write(chunk)
        if is_text and len(chunk) == _CHUNK_BYTES and b"\n" not in chunk and b"\r" not in chunk:
            break  # Already past the line limit, which `to_utf8` reports; it may never end.
        chunk = stream.read(_CHUNK_BYTES)
    return content.getvalue()
