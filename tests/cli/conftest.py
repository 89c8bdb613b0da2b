import json
import shlex
from importlib.util import find_spec

import pytest

from xpmetrics.cli import main


def as_words(arguments):
    """Text is split at its spaces, and the words of a list stay whole."""
    lists = (x if isinstance(x, list) else str(x).split() for x in arguments)
    return [word for words in lists for word in words]


def offered_in(error):
    return [
        shlex.split(line)[1:] for line in error.splitlines() if line.startswith("    xpmetrics ")
    ]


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
        status = main(as_words(arguments))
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
        assert err.count("\n") == 1 or offered_in(err)
        return err

    def answers(self, *arguments):
        """The flags of each command that a question offers. Each of them is tried."""
        given, offered = as_words(arguments), offered_in(self.error(*arguments))
        assert offered
        for words in offered:
            assert words[: len(given)] == given
            self._assert_leads_to_a_result(words)
        return [" ".join(words[len(given) :]) for words in offered]

    def _assert_leads_to_a_result(self, words, questions_left=3):
        status, _, err = self.run(words)
        if status:
            assert questions_left
            assert offered_in(err), err
            self._assert_leads_to_a_result(offered_in(err)[0], questions_left - 1)


@pytest.fixture
def base_command(tmp_path, capsys, monkeypatch):
    """The command as the base install has it."""
    monkeypatch.chdir(tmp_path)
    return Command(tmp_path, capsys)


@pytest.fixture
def command(base_command):
    if not all(map(find_spec, ("polars", "rich", "bs4", "python_calamine"))):
        pytest.skip("needs the extra 'cli'")
    return base_command
