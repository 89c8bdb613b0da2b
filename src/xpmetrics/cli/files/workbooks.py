"""Excel workbooks. A sheet becomes separated text, and so follows the rules of a CSV file."""

import csv
import io
import re
import zipfile
import zlib

from python_calamine import CalamineError, CalamineWorkbook

from xpmetrics.cli.files.table import Format
from xpmetrics.cli.messages import InputError, first_few, quoted
from xpmetrics.cli.questions import ask_among

SEPARATOR = "\t"
_MOST_CELLS = 50_000_000
_LAST_CELL = re.compile(rb'<dimension ref="[A-Z0-9]+:([A-Z]{1,3})([0-9]{1,9})"')


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return "xl/workbook.xml" in archive.namelist()


def sheet_as_text(data: bytes, archive: zipfile.ZipFile, name: str, form: Format) -> bytes:
    """The chosen sheet, or the only filled one, with a line for each of its rows."""
    try:
        _check_sizes(archive, name)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheet = workbook.get_sheet_by_name(
            _choose_sheet(workbook, name, form), load_merged_cells=False
        )
        rows = sheet.to_python(skip_empty_area=True)
    except (CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{name}: cannot read it as a workbook ({error})") from None
    text = io.StringIO()
    text.write("\n" * (sheet.start or (0, 0))[0])  # so that a line has the number of its row
    writer = csv.writer(text, delimiter=SEPARATOR, lineterminator="\n")
    writer.writerows(map(_as_text, row) for row in rows)
    return text.getvalue().encode()


def _as_text(cell: object) -> str:
    # A workbook holds the id 7 as the float 7.0, where a text file that it is joined to has `7`.
    is_whole = isinstance(cell, float) and cell.is_integer()
    return f"{cell:.0f}" if is_whole else str(cell)


def _choose_sheet(workbook: CalamineWorkbook, name: str, form: Format) -> str:
    sheets, flag = workbook.sheet_names, form.flag("sheet")
    if form.sheet is not None:
        by_name = {str(at + 1): x for at, x in enumerate(sheets)} | {x.lower(): x for x in sheets}
        if form.sheet.lower() not in by_name:
            raise InputError(
                f"{name}: there is no sheet {quoted(form.sheet)} for {flag}; the sheets are"
                f" {first_few(map(quoted, sheets), limit=12)}"
            )
        return by_name[form.sheet.lower()]
    if len(sheets) == 1:
        return sheets[0]
    starts = {
        x: workbook.get_sheet_by_name(x, load_merged_cells=False).to_python(nrows=1) for x in sheets
    }
    filled = {sheet: rows[0] for sheet, rows in starts.items() if rows}
    if len(filled) > 1:
        cells = {x: first_few(map(quoted, map(_as_text, row))) for x, row in filled.items()}
        meanings = {x: f"Sheet {quoted(x)}, which starts {cells[x]}" for x in filled}
        raise ask_among(f"{name}: several sheets are filled; choose with {flag}", flag, meanings)
    return next(iter(filled), sheets[0])


def _check_sizes(archive: zipfile.ZipFile, name: str) -> None:
    """A sheet is read as a full rectangle, so one stray cell far away would take all the memory."""
    for member in (x for x in archive.namelist() if x.startswith("xl/worksheets/")):
        with archive.open(member) as sheet:
            last = _LAST_CELL.search(sheet.read(4096))
        if last is None:
            continue
        letters, rows = last[1], int(last[2])
        columns = sum((x - ord("A") + 1) * 26**at for at, x in enumerate(reversed(letters)))
        if rows * columns > _MOST_CELLS:
            raise InputError(
                f"{name}: a sheet reaches to cell {letters.decode()}{rows}, which is past the limit"
                f" of {_MOST_CELLS:,} cells; delete what is not in use, or save the sheet as CSV"
            )
