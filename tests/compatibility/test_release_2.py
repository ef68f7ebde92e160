"""What the second release's manual shows must keep working, and give the same results."""

import json
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from saiten.flows.cli.commands import app
from saiten.flows.config import load_settings
from saiten.flows.run import run_evaluation
from support.releases import assert_holds, assert_interface_exists

RELEASE = Path(__file__).parent / "release-2"
PRINTED = json.loads((RELEASE / "printed.json").read_text())
COMMANDS = (RELEASE / "commands.txt").read_text().splitlines()


@pytest.fixture(autouse=True)
def examples(tmp_path, monkeypatch):
    shutil.copytree(RELEASE / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def test_its_commands_print_what_they_did():
    """They run in order, since one is the baseline of the next."""
    for command in COMMANDS:
        _, *arguments = shlex.split(command)
        done = CliRunner().invoke(app, [*arguments, *{"--json"}.difference(arguments)])
        assert done.exit_code == 0, (command, done.exception)
        assert_holds(PRINTED[command], json.loads(done.stdout), command)


@pytest.mark.parametrize("file", [name for name in PRINTED if name not in COMMANDS])
def test_its_walk_throughs_give_what_they_did(file):
    result = run_evaluation(load_settings(Path(file), {}))
    assert_holds(PRINTED[file], json.loads(json.dumps(result.to_dict())))


@pytest.mark.parametrize("page", ["readme", "python", "own_metrics"])
def test_its_programs_pass_their_own_assertions(page):
    program = RELEASE / "programs" / f"{page}.py"
    assert "\nassert " in program.read_text()
    runpy.run_path(str(program))


def test_its_subflow_runs(prefect_api):
    assert runpy.run_path(str(RELEASE / "programs" / "subflow.py"))["release_if_good"]


def test_its_names_flags_keys_and_options_exist():
    assert_interface_exists(json.loads((RELEASE / "interface.json").read_text()))
