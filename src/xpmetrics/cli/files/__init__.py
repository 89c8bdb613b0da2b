"""Reading a score file or a key, in any supported format, into a `Table`."""

from xpmetrics.cli.files import decoding, delimited, structured
from xpmetrics.cli.files.table import Format, Table
from xpmetrics.cli.messages import InputError

__all__ = ["Format", "Table", "read_table"]


def read_table(path: str, form: Format) -> Table:
    """Read a file, or standard input for `-`. The content decides the format, not the name."""
    name = "standard input" if path == "-" else path
    data = decoding.read_bytes(path, name)
    if data.startswith(decoding.PARQUET):
        table = structured.read_parquet(data, name, form)
    elif data.startswith((decoding.NPY, decoding.ZIP)):
        table = structured.read_numpy(data, name, form)
    else:
        data = decoding.to_utf8(data, name)
        is_json = structured.JSON_START.match(data) and form.separator is None
        table = (structured.read_json_lines if is_json else delimited.read)(data, name, form)
    if table.height == 0:
        raise InputError(f"{name}: there are no rows of data")
    return table
