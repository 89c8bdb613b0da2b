"""Reading a score file or a key, in any supported format, into a `Table`."""

from xpmetrics.cli.files import decoding, delimited, json_lines, structured
from xpmetrics.cli.files.table import Format, Table
from xpmetrics.cli.messages import InputError

__all__ = ["Format", "Table", "read_table"]


def read_table(path: str, form: Format) -> Table:
    """Read a file, or standard input for `-`. The content decides the format, not the name."""
    name, data = decoding.read_bytes(path)
    if data.startswith(decoding.PARQUET):
        table = structured.parquet_table(structured.scan_parquet(data, name), name, form)
    elif data.startswith((decoding.NPY, decoding.ZIP)):
        table = structured.numpy_table(structured.load_arrays(data, name), name, form)
    else:
        data, encoding = decoding.to_utf8(data, name, form)
        is_json = json_lines.START.match(data) and form.separator is None
        table = (json_lines if is_json else delimited).read(data, name, form)
        if encoding:
            table.notes.append(f"{name}: read as {encoding}; {form.flag('encoding')} sets another")
    if table.height == 0:
        raise InputError(f"{name}: there are no rows of data")
    return table
