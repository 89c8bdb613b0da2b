import json
from importlib.util import find_spec

import pytest

from xpmetrics.cli import main


class Command:
    """Runs `xpmetrics` in this process, in a scratch folder."""

    def __init__(self, folder, capsys):
        self.folder, self.capsys = folder, capsys

    def write(self, name, content):
        """Text is given with ` / ` between lines."""
        if isinstance(content, str):
            content = (content.replace(" / ", "\n") + "\n").encode()
        (self.folder / name).write_bytes(content)
        return name

    def run(self, *arguments):
        words = [w for a in arguments for w in (a.split() if isinstance(a, str) else [str(a)])]
        status = main(words)
        return status, *self.capsys.readouterr()

    def text(self, *arguments):
        status, out, err = self.run(*arguments)
        assert (status, err) == (0, "")
        return out

    def json(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))

    def values(self, *arguments):
        return {name: found["value"] for name, found in self.json(*arguments)["metrics"].items()}

    def error(self, *arguments):
        status, out, err = self.run(*arguments)
        assert (status, out) == (2, "")
        assert err.startswith("xpmetrics: error: ")
        assert err.count("\n") == 1
        return err


@pytest.fixture
def base_command(tmp_path, capsys, monkeypatch):
    """The command as the base install has it."""
    monkeypatch.chdir(tmp_path)
    return Command(tmp_path, capsys)


@pytest.fixture
def command(base_command):
    if not (find_spec("polars") and find_spec("rich")):
        pytest.skip("needs the extra 'cli'")
    return base_command
