import json
import sys

import pytest

from benchmarks import synthetic
from libero_rig import cli


@pytest.fixture
def episodes():
    """One policy on one suite: two axes, two levels and two starts."""
    return [
        row
        for row in synthetic.rows(synthetic.study(policies=1, starts=2))
        if row[1] == "libero_goal"
        and row[3] in ("nominal", "base_pose", "control_rate")
        and row[4] in (0, 3, 4)
    ]


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs `libero-rig` in a scratch folder, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["libero-rig", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        if stopped.value.code:
            raise stopped.value
        return capsys.readouterr().out

    return run


@pytest.fixture
def report(command, tmp_path):
    """The JSON of a report, without the part that names its sources."""

    def run(*arguments):
        command("report", *arguments, "--json", "out.json")
        found = json.loads((tmp_path / "out.json").read_text(encoding="utf-8"))
        del found["sources"]
        return found

    return run


@pytest.fixture
def refusal(command):
    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            command("report", *arguments)
        message = stopped.value.code
        assert message.startswith("error: ") and "\n" not in message
        return message

    return run
