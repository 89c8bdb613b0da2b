"""From bytes to UTF-8 text with plain line ends."""

import codecs

from bs4.dammit import UnicodeDammit

from xpmetrics.cli.files.table import Format
from xpmetrics.cli.files.unpacking import MAX_LINE_BYTES
from xpmetrics.cli.messages import InputError


def to_utf8(data: bytes, name: str, form: Format) -> tuple[bytes, str]:
    """UTF-8 with `\\n` line ends, within the line limit; and the encoding that it had."""
    if form.encoding:
        data, encoding = _decoded(data, name, form.encoding), form.encoding
    else:
        found = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
        if found.contains_replacement_characters or found.unicode_markup is None:
            raise InputError(
                f"{name}: this is not text in UTF-8, UTF-16 or Windows-1252, nor another format"
                f" that can be read; for other text, pass {form.flag('encoding')}"
            )
        encoding = str(found.original_encoding)
        data = data if encoding == "utf-8" else found.unicode_markup.encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    if b"\r" in data:
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    _check_line_lengths(data, name)
    if (position := data.find(b"\0")) >= 0:
        raise InputError(
            f"{name}, line {line_at(data, position)}: a NUL byte, so the file is damaged or not"
            f" text; for UTF-16 with no byte order mark, pass {form.flag('encoding')} utf-16-le"
        )
    return data, encoding


def _decoded(data: bytes, name: str, encoding: str) -> bytes:
    try:
        return data.decode(encoding).encode()
    except UnicodeError as error:
        line = line_at(data, getattr(error, "start", 0))
        raise InputError(f"{name}, line {line}: this is not text in {encoding}") from None


def line_at(data: bytes, position: int) -> int:
    return data.count(b"\n", 0, position) + 1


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
