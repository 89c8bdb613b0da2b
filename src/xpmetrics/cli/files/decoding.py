"""From a path to UTF-8 text with plain line ends."""

import codecs
import gzip
import io
import os
import sys
import zlib
from typing import IO

from xpmetrics.cli.messages import InputError

MAX_LINE_BYTES = 2**20

PARQUET = b"PAR1"
NPY = b"\x93NUMPY"
ZIP = b"PK\x03\x04"
_GZIP = b"\x1f\x8b"
_UNSUPPORTED = {
    b"\xfd7zXZ": "xz data; decompress it first",
    b"\x28\xb5\x2f\xfd": "Zstandard data; decompress it first",
    b"BZh91AY": "bzip2 data; decompress it first",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV",
}
# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CHUNK_BYTES = 8 * MAX_LINE_BYTES


def read_bytes(path: str, name: str) -> bytes:
    """The whole content, decompressed."""
    try:
        data = _read_stream(sys.stdin.buffer) if path == "-" else _read_file(path)
        if data.startswith(_GZIP):
            with gzip.open(io.BytesIO(data)) as unpacked:
                data = _read_stream(unpacked)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name}: the gzip data is damaged or cut short ({error})") from None
    except OSError as error:
        raise InputError(f"{name}: cannot read it: {error.strerror or error}") from None
    for start, description in _UNSUPPORTED.items():
        if data.startswith(start):
            raise InputError(f"{name}: this is {description}")
    return data


def _read_file(path: str) -> bytes:
    with io.FileIO(path) as raw, io.BufferedReader(raw) as file:
        if not (os.path.isfile(path) and b"\n" in file.peek()):
            return _read_stream(file)
        raw.seek(0)  # Through the buffer, the whole content would be copied once more.
        return raw.readall()


def _read_stream(stream: IO[bytes] | gzip.GzipFile) -> bytes:
    content = io.BytesIO()
    chunk = stream.read(_CHUNK_BYTES)
    is_text = not chunk.startswith((PARQUET, NPY, ZIP, _GZIP))
    while chunk:
        content.write(chunk)
        if is_text and len(chunk) == _CHUNK_BYTES and b"\n" not in chunk and b"\r" not in chunk:
            break  # Already past the line limit, which `to_utf8` reports; it may never end.
        chunk = stream.read(_CHUNK_BYTES)
    return content.getvalue()


def to_utf8(data: bytes, name: str) -> bytes:
    """Recode as UTF-8 with `\\n` line ends, and enforce the line limit."""
    encoding = _encoding_of(data)
    if encoding != "utf-8":
        try:
            data = data.decode(encoding).encode()
        except UnicodeDecodeError as error:
            raise InputError(
                f"{name}, line {line_at(data, error.start)}: this is not text in UTF-8, UTF-16"
                " or Windows-1252, nor a Parquet or NumPy file"
            ) from None
    data = data.removeprefix(codecs.BOM_UTF8)
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    _check_line_lengths(data, name)
    if (position := data.find(b"\0")) >= 0:
        raise InputError(
            f"{name}, line {line_at(data, position)}: a NUL byte; the file is damaged or not text"
        )
    return data


def line_at(data: bytes, position: int) -> int:
    return data.count(b"\n", 0, position) + 1


def _encoding_of(data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as a zero in every other byte.
    even, odd = data[0:200:2], data[1:200:2]
    if odd.count(0) > len(odd) / 2 > even.count(0):
        return "utf-16-le"
    if even.count(0) > len(even) / 2 > odd.count(0):
        return "utf-16-be"
    if not data.isascii():
        try:
            data.decode()
        except UnicodeDecodeError:
            return "cp1252"
    return "utf-8"


def _check_line_lengths(data: bytes, name: str) -> None:
    start = 0
    while len(data) - start > MAX_LINE_BYTES:
        end = data.rfind(b"\n", start, start + MAX_LINE_BYTES + 1)
        if end < 0:
            raise InputError(
                f"{name}, line {line_at(data, start)}: the line is longer than the limit of"
                f" {MAX_LINE_BYTES:,} bytes"
            )
        start = end + 1
