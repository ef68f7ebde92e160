"""What holds for every kind of storage."""

import sys
import time
import uuid

import pytest
from fsspec.registry import _registry

from saiten.flows.run import run_evaluation
from saiten.infra.errors import InputError, RunError
from saiten.infra.storage import files
from saiten.infra.storage.files import Folder
from saiten.infra.storage.filesystems import absolute, connect
from saiten.infra.storage.remote import STORAGE_TIMEOUT_VARIABLE
from saiten.tasks.settings.run import Settings
from saiten.tasks.store.cache import remove_leftovers
from support.clouds import ACCOUNT, ACCOUNT_KEY
from support.drills import Drill
from support.processes import free_port
from support.stack import saiten

SERVED = [pytest.param(name, marks=pytest.mark.slow) for name in ("s3", "gcs", "azure")]


@pytest.fixture(params=["local", "memory", "renaming", *SERVED])
def folder(request, tmp_path):
    """fsspec's own `local://` stands for those, like SFTP, that write aside and rename."""
    here = {"local": "", "memory": "memory:/", "renaming": "local://"}
    if request.param in here:
        return Folder(f"{here[request.param]}{tmp_path / uuid.uuid4().hex}")
    return Folder(request.getfixturevalue(request.param).new_folder())


def test_a_folder_keeps_lists_and_deletes_blobs(folder):
    for name in ("a/1", "a/b/2", "ab"):
        folder.write(name, b"0123456789")
    assert folder.read("a/1", 2, 5) == b"234"
    assert folder.names("a") == ["a/1", "a/b/2"]
    assert folder.listing("a")["a/1"].modified == pytest.approx(time.time(), abs=600)
    folder.delete("a")
    folder.delete("never-there")
    assert folder.names("") == ["ab"]
    assert folder.exists("ab") and not folder.exists("a/1")
    with pytest.raises(FileNotFoundError):
        folder.read("a/1")


def test_brackets_in_a_name_are_not_a_glob(folder):
    for name in ("run[1]/a", "run1/a", "b[1]", "b1"):
        folder.write(name, b"x")
    assert folder.read("run[1]/a") == b"x"
    folder.delete("run[1]")
    folder.delete("b[1]")
    assert folder.names("") == ["b1", "run1/a"]


def test_files_are_found_by_name_folder_and_glob(folder):
    for name in ("day=1/a.csv", "day=2/b.csv", "day=2/c.txt", "odd[1].csv"):
        folder.write(name, b"x")

    def found(location):
        listed = files.find(folder.locate(location))
        assert listed == [files.stat(file.url) for file in listed]
        return [file.url.rpartition("/")[2] for file in listed]

    assert found("odd[1].csv") == ["odd[1].csv"]
    assert found("day=2") == ["b.csv", "c.txt"]
    assert found("day=*") == ["a.csv", "b.csv", "c.txt"]
    assert found("*/*.csv") == ["a.csv", "b.csv"]
    assert found("absent") == found("absent*") == []


def test_a_large_file_that_changes_while_it_is_read_is_noticed(folder, monkeypatch):
    monkeypatch.setattr(files, "SMALL_BYTES", 0)
    folder.write("data", b"first version")
    [file] = files.find(folder.locate("data"))
    with pytest.raises(RunError, match="changed during the run"), file.open() as stream:
        assert stream.read(5) == b"first"
        folder.write("data", b"other version")
        stream.read()


@pytest.mark.parametrize("small_bytes", [0, 100])
def test_what_is_fetched_of_a_changed_file_is_neither_used_nor_kept(s3, monkeypatch, small_bytes):
    monkeypatch.setattr(files, "SMALL_BYTES", small_bytes)
    (folder := files.Folder(s3.new_folder())).write("data", b"first version")
    [file] = files.find(folder.locate("data"))
    folder.write("data", b"other version")
    with pytest.raises(RunError, match="changed during the run"), file.open([(0, 5)]):
        pass
    folder.write("data", b"first version")
    with file.open([(0, 5)]) as stream:
        assert stream.read(5) == b"first"


def test_a_run_is_published_whole_or_not_at_all_and_then_reused(folder, tmp_path, monkeypatch):
    drill = Drill(folder.url, tmp_path, parts=2, per_row=True)

    def write(folder, name, data, write=Folder.write):
        if name.startswith("scores/"):
            raise InputError("Refused.")
        write(folder, name, data)

    with monkeypatch.context() as patch, pytest.raises(InputError, match="Refused"):
        patch.setattr(Folder, "write", write)
        drill.run()
    assert drill.out.names("") == drill.checkpoints() != []
    assert drill.run().work["computed"] == 0
    assert drill.whole_runs() == 1
    assert remove_leftovers(drill.results, 1) == (0, 0)


@pytest.mark.slow
@pytest.mark.parametrize("cloud", ["gcs", "azure"])
def test_the_command_and_its_workers_find_a_cloud_through_the_environment(request, cloud):
    folder = Folder(request.getfixturevalue(cloud).new_folder())
    folder.write("in.csv", b"prediction,target\n1,2\n3,3\n")
    where = [folder.locate("in.csv"), "--out", folder.locate("out")]
    outcome = saiten("score", *where, "-m", "mae", "--workers=1", "--json")
    assert outcome.json["scores"][0]["value"] == 0.5
    assert len(folder.names("out/scores")) == 1


def test_azure_s_long_urls_keep_their_spelling(azure):
    url = azure.new_folder().replace("//saiten/", f"//saiten@{ACCOUNT}.dfs.core.windows.net/")
    Folder(absolute(url)).write("in/a.csv", b"x")  # the connection string names the endpoint
    assert [file.url for file in files.find(f"{url}/in")] == [f"{url}/in/a.csv"]


def test_a_wrong_azure_key_is_refused_without_a_retry(azure, monkeypatch, caplog):
    [(name, connection)] = azure.environment.items()
    monkeypatch.setenv(name, connection.replace(ACCOUNT_KEY, "d3Jvbmc="))
    with pytest.raises(InputError, match="AZURE_STORAGE_"):
        Folder(azure.new_folder()).write("blob", b"x")
    assert "Trying again" not in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("cloud", ["gcs", "azure"])
def test_a_missing_bucket_is_bad_input(request, cloud):
    with pytest.raises(InputError, match="Create it, or write elsewhere"):
        Folder(f"{request.getfixturevalue(cloud).scheme}://absent/out").write("blob", b"x")


def test_wrong_credentials_are_refused_without_a_retry(s3, monkeypatch, caplog):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(InputError, match="AWS_SECRET_ACCESS_KEY"):
        files.find(s3.new_folder())
    assert "Trying again" not in caplog.text


def test_a_server_that_stays_away_is_retried_and_then_reported(s3, monkeypatch, caplog):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setenv(STORAGE_TIMEOUT_VARIABLE, "1")
    with pytest.raises(RunError, match="Check the storage service"):
        Folder(s3.new_folder()).write("blob", b"x")
    assert "Trying again" in caplog.text


@pytest.mark.parametrize(
    ("scheme", "package", "extra"),
    [("gs", "gcsfs", "gcs"), ("abfs", "adlfs", "azure"), ("hf", "huggingface_hub", "hf")],
)
def test_a_missing_extra_is_named_with_its_install_command(monkeypatch, scheme, package, extra):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(_registry, scheme, raising=False)
    with pytest.raises(InputError, match=rf'pip install "\.\[{extra}\]"'):
        connect(f"{scheme}://never-opened/data")


@pytest.mark.parametrize(
    "url",
    [
        "nonsense://bucket/data",
        "zip://data::memory://archive.zip",
        "s3://key:secret@bucket/data",
        "sftp://key:secret@127.0.0.1/data",
        "http://127.0.0.1/data.csv?X-Amz-Signature=key:secret",
    ],
)
def test_unknown_schemes_and_credentials_in_a_url_are_refused(url):
    with pytest.raises(InputError) as refusal:
        absolute(url)
    assert "key:secret" not in str(refusal.value)


def test_windows_is_refused_with_the_remedy(monkeypatch, tmp_path):
    monkeypatch.setattr("platform.system", lambda: "Windows")
    with pytest.raises(InputError, match=r"Linux and macOS.*WSL"):
        run_evaluation(Settings.parse({"input": tmp_path, "metrics": ["mae"]}))
