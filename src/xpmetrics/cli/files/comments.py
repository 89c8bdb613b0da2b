"""Comment lines in separated text. They are emptied, so that the other lines keep their numbers."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from xpmetrics.cli.files.layout import SPACES, FileLayout, records
from xpmetrics.cli.files.table import Format
from xpmetrics.cli.messages import quoted
from xpmetrics.cli.questions import ask_among
from xpmetrics.cli.vocabulary import is_number

# `#7` can be an id, so a comment needs a space or a second mark. A fence of Markdown counts too.
_COMMENT = rb"^(?:#(?:[ #].*)?|```\w*)$"
_ANY_COMMENT = re.compile(_COMMENT, re.MULTILINE)
# Matching a quoted cell steps over the lines within it, which are no comments.
_COMMENT_OR_CELL = re.compile(
    rb'(%b)|(?<![^\s,;|])"[^"]*+(?:""[^"]*+)*+"(?![^\s,;|])' % _COMMENT, re.MULTILINE
)


class Comment(NamedTuple):
    line: int
    text: str


def remove(data: bytes, form: Format, has_quoting: bool = True) -> tuple[bytes, list[Comment]]:
    """The text with its comment lines emptied, and those lines."""
    may_have_some = form.comments is not False and (b"#" in data or b"`" in data)
    if not (may_have_some and _ANY_COMMENT.search(data)):
        return data, []
    kept, comments, position, line = [], [], 0, 1
    for match in _comments_in(data, has_quoting):
        kept.append(data[position : match.start()])
        line, position = line + kept[-1].count(b"\n"), match.end()
        comments.append(Comment(line, match[0].decode()))
    return b"".join([*kept, data[position:]]), comments


def _comments_in(data: bytes, has_quoting: bool) -> Iterator[re.Match[bytes]]:
    if not has_quoting:
        return _ANY_COMMENT.finditer(data)
    return (match for match in _COMMENT_OR_CELL.finditer(data) if match[1])


def ask_if_one_is_a_row(
    comments: list[Comment], layout: FileLayout, name: str, form: Format
) -> None:
    """A line such as `# 5,1,0.4` may be a row whose id starts with the mark."""
    if form.comments is not None or layout.separator == SPACES:
        return
    for line, text in comments:
        if layout.header is not None and line < layout.first_line:
            continue
        cells = next(records([text], layout.separator)).cells
        if len(cells) == layout.width > 1 and any(map(is_number, cells)):
            flag = form.flag("comments")
            raise ask_among(
                f"{name}, line {line}: {quoted(text)} could be a comment or a row; choose with"
                f" {flag}",
                flag,
                {"yes": "Lines that start with '# ' are comments", "no": "They are rows"},
            )
