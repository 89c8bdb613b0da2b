"""From a path to UTF-8 text with plain line ends."""

import codecs
import gzip
import io
import math
import os
import sys
import zlib
from typing import IO

from charset_normalizer import CharsetMatch, from_bytes

from xpmetrics.cli.files.table import Format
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
_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_CHUNK_BYTES = 8 * MAX_LINE_BYTES


def read_bytes(path: str) -> tuple[str, bytes]:
    """The file's name in messages, and its whole content, decompressed."""
    name = "standard input" if path == "-" else path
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
    return name, data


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


def to_utf8(data: bytes, name: str, form: Format) -> tuple[bytes, str | None]:
    """UTF-8 with `\\n` line ends, within the line limit; and any other encoding that it had."""
    encoding = codecs.lookup(form.encoding or _encoding_of(data, name, form)).name
    if form.encoding or encoding != "utf-8":
        try:
            data = data.decode(encoding).encode()
        except UnicodeError as error:
            line = line_at(data, getattr(error, "start", 0))
            raise InputError(f"{name}, line {line}: this is not text in {encoding}") from None
    data = data.removeprefix(codecs.BOM_UTF8)
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    _check_line_lengths(data, name)
    if (position := data.find(b"\0")) >= 0:
        raise InputError(
            f"{name}, line {line_at(data, position)}: a NUL byte; the file is damaged or not text"
        )
    return data, None if encoding == "utf-8" else encoding.upper().replace("CP125", "Windows-125")


def line_at(data: bytes, position: int) -> int:
    return data.count(b"\n", 0, position) + 1


def _encoding_of(data: bytes, name: str, form: Format) -> str:
    def doubts(reading: CharsetMatch) -> tuple[bool, ...]:
        # Its own order is made for prose, and takes a short table with "5 €" for Windows-1252.
        return "\n" not in str(reading), "\0" in str(reading), reading.encoding != "utf_8"

    readings = from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    if not readings:
        raise InputError(
            f"{name}: this is not text in UTF-8, UTF-16 or Windows-1252, nor a Parquet or NumPy"
            f" file; for other text, pass {form.flag('encoding')}"
        )
    return min(readings, key=doubts).encoding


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
