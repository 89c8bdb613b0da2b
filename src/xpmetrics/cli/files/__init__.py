"""Reading a score file or a key, in any supported format, into a `Table`."""

from xpmetrics.cli.files.source import Source
from xpmetrics.cli.files.table import Format, Table

__all__ = ["Format", "Source", "Table", "read_table"]


def read_table(path: str, form: Format) -> Table:
    """Read a file, or standard input for `-`."""
    return Source(path, form).table
