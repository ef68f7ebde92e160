"""Saiten as users install it: outside the checkout, beside their own packages."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest

from support.data import ROOT

pytestmark = pytest.mark.slow


def run(*command, **options):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the sources as they are now."""
    folder = tmp_path_factory.mktemp("source")
    for package in ("flows", "tasks", "metrics", "infra"):
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / package, folder / package, ignore=ignored)
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, folder)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for step in (["init"], ["add", "."], [*author, "commit", "-m", "Sources"]):
        run("git", *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository):
    run(sys.executable, "-m", "build", "--wheel", cwd=repository)
    return next((repository / "dist").glob("*.whl"))


def install(folder, *sources):
    """A new environment with `sources`. It borrows the other libraries from this one."""
    venv.create(folder)
    python = folder / "bin" / "python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", *sources)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert str(folder) in run(python, "-c", "import saiten.metrics as m; print(m.__file__)")
    return folder / "bin" / "saiten"


@pytest.fixture
def project(tmp_path):
    """A Prefect user's folder, whose own packages must stay out of our way."""
    folder = tmp_path / "project"
    for package in ("flows", "tasks", "metrics", "infra"):
        (folder / package).mkdir(parents=True)
        (folder / package / "__init__.py").write_text("raise RuntimeError('the wrong package')")
    (folder / "in.csv").write_text("target,prediction\n10,10\n20,21\n30,33\n40,46\n")
    return folder


def values(output):
    return [score["value"] for score in json.loads(output)["scores"]]


def test_the_wheel_holds_every_module_and_data_file(wheel, repository):
    tracked = run("git", "ls-files", "*/*", cwd=repository).split()
    needed = [name for name in tracked if name.endswith(".py") or "/deploy/" not in name]
    expected = {f"saiten/{name}" for name in needed if "/." not in name}
    assert expected - set(zipfile.ZipFile(wheel).namelist()) == set()


def test_from_a_wheel_a_users_own_metric_runs_on_a_cluster(wheel, project, tmp_path):
    plugin = shutil.copytree(ROOT / "examples" / "own_metric", tmp_path / "plugin")
    command = install(tmp_path / "environment", wheel, plugin)
    flags = ["-m", "mae", "-m", "within:margin=1", "-m", "wape", "--json"]
    cluster = ["--workers", "2", "--partition-rows", "1"]
    assert values(run(command, "score", "in.csv", *flags, *cluster, cwd=project)) == [2.5, 0.5, 0.1]
    assert "no more than `margin`" in run(command, "metrics", "within", cwd=project)


@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_the_command_works_and_the_readme_example_runs_and_type_checks(
    source, wheel, repository, project, tmp_path
):
    source = wheel if source == "wheel" else f"git+{repository.as_uri()}"
    command = install(tmp_path / "environment", source)
    assert values(run(command, "score", "in.csv", "-m", "mae", "--json", cwd=project)) == [2.5]

    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (project / "example.py").write_text(example)
    python = command.with_name("python")
    assert "pearson" in run(python, "example.py", cwd=project)

    (project / "example.py").write_text(example + 'reveal_type(result["pearson"].value)\n')
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", python]
    only_saiten = "[mypy]\nfollow_imports = skip\n[mypy-saiten.*]\nfollow_imports = silent\n"
    (project / "mypy.ini").write_text(only_saiten)
    assert "float | None" in run(*mypy, "example.py", cwd=project)


def test_a_read_only_install_compiles_only_what_it_needs_and_only_once(wheel, project, tmp_path):
    command = install(tmp_path / "environment", wheel)
    [package] = (tmp_path / "environment").glob("lib/*/site-packages/saiten")
    for folder in {module.parent for module in package.rglob("*.py")}:
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        (folder / "__pycache__").touch()  # permissions would not stop root
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache")}
    del environment["NUMBA_CACHE_DIR"], environment["PYTHONPATH"]
    arguments = [command, "score", "in.csv", "-m", "mae"]
    first, second = (
        subprocess.run(arguments, cwd=project, env=environment, capture_output=True, check=True)
        for _ in range(2)
    )
    assert b"Compiling" in first.stderr and b"Compiling" not in second.stderr
    compiled = {path.name.partition(".")[0] for path in (tmp_path / "cache").rglob("*.nbi")}
    assert "hashing" in compiled and not compiled & {"ngrams", "tokens", "ordered"}
