"""What Amazon's S3 and its imitations do that SeaweedFS does not, from a scripted server."""

import time

import fsspec
import pytest

from saiten.infra.storage import files
from saiten.infra.storage.files import Folder
from saiten.infra.storage.remote import STORAGE_TIMEOUT_VARIABLE, attempt
from saiten.metrics import InputError
from support.drills import Drill
from support.scripted import s3_error

pytestmark = pytest.mark.slow
ROOT = Folder("s3://bucket")
DENIED = s3_error(403, "AccessDenied")


def found(location):
    return [file.url.removeprefix(f"{ROOT.url}/") for file in files.find(ROOT.locate(location))]


def test_a_role_limited_to_one_prefix_reads_and_publishes(bucket, tmp_path):
    def policy(request, key):
        """Objects `team/*`, and ListBucket where s3:prefix is like `team/*`."""
        missing = request.method in ("GET", "HEAD") and key and key not in bucket.objects
        if missing or not request.query.get("prefix", key).startswith("team/"):
            return DENIED
        return None

    bucket.fault = policy
    drill = Drill(ROOT.locate("team"), tmp_path, parts=2)
    assert (
        found("team") == found("team/*/*.parquet") == [f"team/input/0{n}.parquet" for n in (0, 1)]
    )
    assert found("team/absent") == []
    assert drill.run().work["reused"] == 0
    assert drill.run(baseline="last").comparison_list
    assert drill.out.names("_scratch") == []
    with pytest.raises(InputError, match=r"AccessDenied|Forbidden"):
        found("others")


def test_an_object_that_is_listed_and_denied_is_not_taken_for_missing(bucket):
    bucket.objects["data/a"] = b"x"
    bucket.fault = lambda request, key: key and DENIED
    with pytest.raises(InputError, match="Cannot read s3://bucket/data/a"):
        ROOT.read("data/a")


def test_one_page_of_a_listing_is_asked_for_again_and_not_all(bucket):
    bucket.objects, bucket.page_size = {f"data/{n}": b"x" for n in range(3)}, 1
    faults = {"1": s3_error(500, "InternalError"), "2": s3_error(503, "SlowDown")}
    bucket.fault = lambda request, key: faults.pop(request.query.get("continuation-token"), None)
    assert ROOT.names("data") == ["data/0", "data/1", "data/2"]
    pages = [request.query.get("continuation-token") for request in bucket.requests]
    assert pages == [None, "1", "1", "2", "2"]


def test_an_operation_that_went_well_for_longer_than_the_timeout_is_still_retried(monkeypatch):
    monkeypatch.setenv(STORAGE_TIMEOUT_VARIABLE, "0.6")
    outcomes = ["done", None]

    def upload():
        if outcome := outcomes.pop():
            return outcome
        time.sleep(0.7)
        raise ConnectionResetError

    assert attempt("write", ROOT.url, upload) == "done"


def test_a_delete_that_is_refused_is_reported(bucket):
    bucket.objects = {"old/a": b"x", "old/locked": b"x"}
    bucket.fault = lambda request, key: key == "old/locked" and DENIED
    with pytest.raises(InputError, match="Cannot delete s3://bucket/old/locked"):
        ROOT.delete("old")


@pytest.mark.parametrize("slash", ["", "/"])
def test_empty_objects_that_stand_for_folders_hide_no_files(bucket, slash):
    bucket.objects = {f"in{slash}": b"", f"in/day=1{slash}": b"", "in/day=1/a.csv": b"x"}
    assert found("in") == found("in/day=1") == found("in/day=*") == ["in/day=1/a.csv"]


def test_an_empty_object_by_itself_is_a_file(bucket):
    bucket.objects = {"in/a.csv": b""}
    assert found("in") == found("in/a.csv") == ["in/a.csv"]


def test_a_store_that_knows_no_checksum_headers_is_sent_none(bucket):
    def old_store(request, key):
        names = " ".join(request.headers).lower()
        return ("checksum" in names or "trailer" in names) and s3_error(501, "NotImplemented")

    bucket.fault = old_store
    ROOT.write("out/a", b"content")
    assert ROOT.read("out/a") == b"content"
    ROOT.delete("out")
    assert bucket.objects == {}


def test_checksums_are_sent_when_the_user_asks(bucket, monkeypatch):
    monkeypatch.setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_supported")
    ROOT.write("out/a", b"content")
    assert bucket.requests[0].headers["x-amz-checksum-crc32"]


@pytest.mark.parametrize("code", ["ExpiredToken", "InvalidToken", "TokenRefreshRequired"])
def test_an_expired_token_is_bad_input_at_once(bucket, caplog, code):
    bucket.fault = lambda request, key: s3_error(400, code)
    for operation in (lambda: found("in"), lambda: ROOT.write("out/a", b"")):
        with pytest.raises(InputError, match="AWS_SESSION_TOKEN has not expired"):
            operation()
    assert "Trying again" not in caplog.text


def test_credentials_that_cannot_be_renewed_are_bad_input_at_once(bucket, monkeypatch, caplog):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "dummy")
    monkeypatch.setenv("AWS_CREDENTIAL_EXPIRATION", "2020-01-01T00:00:00Z")
    with pytest.raises(InputError, match="expired"):
        found("in")
    assert "Trying again" not in caplog.text


@pytest.mark.parametrize(
    ("option", "header", "value"),
    [("anon", "Authorization", None), ("requester_pays", "x-amz-request-payer", "requester")],
)
def test_anonymous_and_requester_pays_access(bucket, monkeypatch, option, header, value):
    settings = {}
    fsspec.config.set_conf_env(settings, {f"FSSPEC_S3_{option.upper()}": "true"})
    monkeypatch.setitem(fsspec.config.conf, "s3", settings["s3"])
    bucket.objects["in/a.csv"] = b"content"
    bucket.fault = lambda request, key: request.headers[header] != value and DENIED
    [file] = files.find(ROOT.locate("in"))
    with file.open() as stream:
        assert stream.read() == b"content"


def test_a_glob_within_a_name_works_on_a_directory_bucket(bucket):
    def only_whole_folders(request, key):
        """There, ListObjectsV2 takes only prefixes that end in a slash."""
        prefix = request.query.get("prefix", "/")
        return not prefix.endswith("/") and s3_error(400, "InvalidRequest")

    names = "part-0.csv", "part-1.csv", "cart-2.csv", "part-3.txt"
    bucket.objects = {f"in/day=1/{name}": b"x" for name in names}
    bucket.fault = only_whole_folders
    for pattern in ("in/day=1/part-*.csv", "in/day=*/part-?.csv"):
        assert found(pattern) == ["in/day=1/part-0.csv", "in/day=1/part-1.csv"]
    assert len(found("in")) == len(found("in/day=1")) == len(found("in/day=*")) == 4
    assert found("in/day=1/part-0.csv") == ["in/day=1/part-0.csv"]
    assert found("in/day=1/absent-*") == found("in/absent") == []
