"""A file's content, and the reader that it needs. The content decides that, not the name."""

from dataclasses import replace
from functools import cached_property

from xpmetrics.cli.files import decoding, delimited, json_lines, nested, structured, unpacking
from xpmetrics.cli.files.table import Format, Table
from xpmetrics.cli.messages import InputError


class Source:
    """A file that has been read into memory. If it `is_text`, its `data` is UTF-8."""

    def __init__(self, path: str, form: Format) -> None:
        self.name, self.data = unpacking.read_bytes(path)
        if not self.data:
            raise InputError(f"{self.name}: there are no rows of data")
        self.form, self._notes = form, list[str]()
        self.is_text = not self.data.startswith((unpacking.PARQUET, unpacking.NPY, unpacking.ZIP))
        is_workbook = self.data.startswith(unpacking.ZIP) and self._open_any_workbook()
        if form.sheet is not None and not is_workbook:
            raise InputError(f"{self.name}: {form.flag('sheet')} is for a workbook, not this file")
        if self.is_text:
            self.data, encoding = decoding.to_utf8(self.data, self.name, self.form)
            if encoding != "utf-8" and not form.encoding:
                flag = form.flag("encoding")
                self._notes.append(f"{self.name}: read as {encoding}; {flag} sets another")

    def _open_any_workbook(self) -> bool:
        """If this zip archive is a workbook, put the text of its sheet in its place."""
        from xpmetrics.cli.files import workbooks  # which loads a library for them

        archive = unpacking.open_zip(self.data, self.name)
        if not workbooks.is_workbook(archive):
            return False
        self.data = workbooks.sheet_as_text(self.data, archive, self.name, self.form)
        self.form = replace(self.form, separator=workbooks.SEPARATOR, encoding="utf-8")
        self.is_text = True
        return True

    @cached_property
    def table(self) -> Table:
        data, name, form = self.data, self.name, self.form
        if data.startswith(unpacking.PARQUET):
            table = structured.parquet_table(structured.scan_parquet(data, name), name, form)
        elif not self.is_text:
            table = structured.numpy_table(structured.load_arrays(data, name), name, form)
        elif form.separator is None and json_lines.START.match(data):
            data = json_lines.without_remarks(data)
            table = nested.read(data, name, form) or json_lines.read(data, name, form)
        else:
            table = delimited.read(data, name, form)
        return self._checked(table)

    def opening_fields(self) -> list[list[str]]:
        """The first lines, split at white space. There are none if a flag sets another layout."""
        form = self.form
        if not self.is_text or form.separator not in (None, " ") or form.header or form.skip_lines:
            return []
        return delimited.opening_fields(self.data)

    def as_fields(self, width: int, ignores_more: bool) -> Table:
        """The table of each line's first `width` fields, split as trec_eval splits them."""
        table = delimited.read_fields(self.data, self.name, self.form, width, ignores_more)
        return self._checked(table)

    def _checked(self, table: Table) -> Table:
        if table.height == 0:
            raise InputError(f"{self.name}: there are no rows of data")
        table.notes += self._notes
        return table
