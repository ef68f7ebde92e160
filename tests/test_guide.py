"""The README and the guide show what their commands and programs really print.

After a change to the output, this rewrites what they show. Then read the prose around it again.

    SAITEN_REFRESH=1 pytest tests/test_guide.py
"""

import io
import os
import re
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from support.data import ROOT

GUIDE = sorted((ROOT / "docs/guide").glob("*.md"))
JAPANESE = ROOT / "docs/ja/guide.md"
PAGES = [ROOT / "README.md", *GUIDE]
HOME, SCHEDULER = "~/saiten", "tcp://127.0.0.1:8786"
"""What the pages show for the test's folder and for the test's cluster."""
LEFT_OUT = "...\n"

BLOCK = r"^```{}\n((?:(?!```).*\n)*)```\n"
SESSION = re.compile(BLOCK.format("console"), re.MULTILINE)
PROGRAM = re.compile(BLOCK.format("python") + f"(?:\n{BLOCK.format('text')})?", re.MULTILINE)
FILE = re.compile(r"`(examples/\S+)`[:：]\n\n" + BLOCK.format(r"\w+"), re.MULTILINE)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


class Reader:
    """Types a page's commands into a shell, and its programs into one interpreter."""

    def __init__(self, scheduler):
        self.scheduler, self.status, self.variables = scheduler, 0, {"__name__": "guide"}

    def follow(self, page):
        """The page, with the real output in place of what it shows."""
        page = SESSION.sub(lambda block: f"```console\n{self.session(block[1])}```\n", page)
        assert self.status == 0
        return PROGRAM.sub(lambda block: self.program(block[1]), page)

    def session(self, text):
        typed = ""
        for command, shown in COMMAND.findall(text):
            output = self.run(command)
            typed += f"$ {command}\n{LEFT_OUT if shown == LEFT_OUT else output}"
        return typed

    def run(self, command):
        if command == "echo $?":
            output, self.status = f"{self.status}\n", 0
            return output
        assert self.status == 0, f"Show the exit status with `echo $?` before `{command}`."
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            ["bash", "-c", command.replace(SCHEDULER, self.scheduler)],
            env={**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.status = done.returncode
        return tidy(done.stdout)

    def program(self, code):
        with redirect_stdout(io.StringIO()) as printed:
            exec(code, self.variables)
        output = tidy(printed.getvalue())
        return f"```python\n{code}```\n" + (f"\n```text\n{output}```\n" if output else "")


def tidy(output):
    """The output of a machine whose kernels are compiled, in the reader's own folder."""
    folder = str(Path.cwd())
    rule_above_a_path = rf"-{{{len(folder) - len(HOME)}}}(?=\n.*{re.escape(folder)})"
    output = re.sub(rule_above_a_path, "", output).replace(folder, HOME)
    output = re.sub(r"^Compiling kernels.*\n| +$", "", output, flags=re.MULTILINE).strip("\n")
    return output and f"{output}\n"


def without_run_ids(text):
    return re.sub(r"\d{8}T\d{9}-[0-9a-f]{6}", "RUN_ID", text)


def hold(page, real):
    if without_run_ids(page.read_text()) != without_run_ids(real) and os.getenv("SAITEN_REFRESH"):
        page.write_text(real)
    assert without_run_ids(page.read_text()) == without_run_ids(real), __doc__


def case(page):
    needs_cluster = SCHEDULER in page.read_text()
    return pytest.param(page, id=page.stem, marks=[pytest.mark.slow] * needs_cluster)


@pytest.mark.parametrize("page", [case(page) for page in PAGES])
def test_a_page_shows_the_real_output(page, request, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    text, scheduler = page.read_text(), ""
    if SCHEDULER in text:
        dask = request.getfixturevalue("new_dask")()
        dask.add_workers()
        scheduler = dask.address
    hold(page, Reader(scheduler).follow(text))


def test_the_japanese_guide_shows_the_sessions_of_the_english_one():
    def commands(block):
        return tuple(command for command, _ in COMMAND.findall(block[1]))

    english = {commands(b): b[0] for page in GUIDE for b in SESSION.finditer(page.read_text())}
    text = JAPANESE.read_text()
    assert len(SESSION.findall(text)) >= 7
    hold(JAPANESE, SESSION.sub(lambda block: english[commands(block)], text))


def test_files_are_shown_as_they_are():
    shown = [pair for page in (*PAGES, JAPANESE) for pair in FILE.findall(page.read_text())]
    assert len(shown) >= 7
    for name, text in shown:
        assert text == (ROOT / name).read_text(), name


def test_the_guide_is_short():
    assert sum(len(page.read_text().split()) for page in GUIDE) <= 7000
