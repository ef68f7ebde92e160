import datetime as dt
import gzip
import json
import shutil
from collections import Counter
from pathlib import Path
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pyiceberg.catalog
import pytest
from pyiceberg.types import LongType, NestedField, StringType, StructType
from pyiceberg.utils.config import Config

from saiten.infra.storage.files import File
from support.lakehouse import add_delete_file

NAME, FOLDER = "iceberg://lake/evals.t", "lake/evals/t"


def rows(site, errors, first=0):
    ids = range(first, first + len(errors))
    times = [dt.datetime(2026, 12, 1 + row) for row in ids]
    columns = {"id": ids, "site": [site] * len(ids), "at": times}
    return pa.table(columns | {"prediction": errors, "target": [0] * len(ids)})


@pytest.fixture
def empty(tmp_path, monkeypatch):
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__URI", f"sqlite:///{tmp_path}/catalog.db")
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__WAREHOUSE", f"file://{tmp_path}/lake")
    monkeypatch.setattr(pyiceberg.catalog, "_ENV_CONFIG", Config())
    with pyiceberg.catalog.load_catalog("lake") as catalog:
        catalog.create_namespace("evals")
        yield catalog.create_table("evals.t", rows("a", [1]).schema)


@pytest.fixture
def table(empty):
    """The last snapshot replaces the errors of 10 at site a by errors of 0."""
    with empty.update_spec() as spec:
        spec.add_identity("site")
    empty.append(pa.concat_tables([rows("a", [10, 10]), rows("b", [1, 3], 2)]))
    empty.overwrite(rows("a", [0, 0]), "site = 'a'")
    return empty


def test_live_rows_are_read_by_name_by_folder_and_in_part(table, run, value):
    assert [value(at, "mae") for at in (NAME, table.metadata_location, "lake")] == [1, 1, 1]
    assert value(f"{FOLDER}/data/site=a", "mae") == 0
    assert value(f"{FOLDER}/data/*/*.parquet", "mae") == 1
    assert not run(FOLDER, "mae").warnings


def test_an_earlier_snapshot_can_be_chosen(table, value, refusal):
    assert value(NAME, "mae", snapshot=table.snapshots()[0].snapshot_id) == 6
    assert str(table.current_snapshot().snapshot_id) in refusal(NAME, "mae", snapshot=5)


def test_a_copy_of_a_table_is_read_from_the_copy(table, value):
    shutil.move(FOLDER, "copy")
    assert value("copy", "mae") == 1


def test_a_table_can_be_the_truth(table, value, write):
    predictions = write("p.csv", "id,prediction\n3,1\n2,1\n1,1\n0,5\n")
    assert value(predictions, "mae", truth=NAME) == 2


def test_columns_are_known_by_their_ids_through_renames_and_drops(empty, read):
    empty.append(rows("dropped", [7]))
    with empty.update_schema() as schema:
        schema.rename_column("prediction", "target2").delete_column("site")
    with empty.update_schema() as schema:
        schema.rename_column("target", "prediction").add_column("site", StringType())
    found = read(NAME, "mae", reference="target2", slice="site")
    assert found.rows("prediction", "target2", "site") == [(0, 7, None)]


def test_an_imported_file_is_known_by_its_names(empty, value):
    pq.write_table(rows("a", [4]), "old.parquet")
    empty.add_files([Path("old.parquet").absolute().as_uri()])
    with empty.update_schema() as schema:
        schema.rename_column("target", "label")
    assert value(NAME, "mae") == 4


@pytest.mark.parametrize("form", ["position", "vector"])
def test_deleted_positions_are_honoured(form, empty, read):
    empty.append(rows("a", [1] * 5))
    add_delete_file(empty, [0, 3], form)
    assert empty.refresh().scan().to_arrow()["id"].to_pylist() == [1, 2, 4]
    assert read(NAME, "mae")["id"] == read(FOLDER, "mae", partition_rows=2)["id"] == [1, 2, 4]


def test_a_filter_prunes_files_without_opening_them(empty, value):
    empty.append(rows("a", [9, 9]))
    [old] = Path(FOLDER, "data").iterdir()
    empty.append(rows("b", [1, 3], 5))
    old.write_text("never read")
    for where in ("site = 'b'", "at > '2026-12-03'"):
        assert value(NAME, "mae", where=where) == 2


def test_an_append_measures_only_its_own_files(empty, run):
    empty.append(rows("a", [1, 2]))
    first = run(NAME, "mae", out="out").work
    empty.append(rows("a", [1, 2], 2))
    second = run(NAME, "mae", out="out").work
    assert (second["computed"], second["reused"]) == (first["computed"], first["computed"])


def test_what_cannot_be_read_is_refused(empty, refusal):
    assert "has no rows" in refusal(NAME, "mae")
    assert "CATALOG/NAMESPACE.TABLE" in refusal("iceberg://lake/evals.absent", "mae")
    empty.append(rows("a", [1]))
    add_delete_file(empty, [0], "equality")
    assert "equality delete files" in refusal(NAME, "mae")


def metadata_files():
    return sorted(Path(FOLDER, "metadata").glob("*.metadata.json"))


def amend(table, change):
    """Edits the current metadata file, to say what PyIceberg cannot write."""
    path = Path(table.metadata_location.removeprefix("file://"))
    document = json.loads(path.read_text())
    [schema] = (s for s in document["schemas"] if s["schema-id"] == document["current-schema-id"])
    change(schema["fields"])
    path.write_text(json.dumps(document))


@pytest.mark.parametrize(
    "form",
    [
        "{number:05}-{uuid}.metadata.json.gz",
        "{number:05}-{uuid}.gz.metadata.json",
        "v{number}.metadata.json.gz",
        "v{number}-{uuid}.metadata.json",
        "{uuid}.metadata.json",
    ],
)
def test_the_current_metadata_is_found_under_any_writers_names(form, table, value):
    old = metadata_files()
    # The ids fall as the versions rise, so that their order tells nothing.
    new = [form.format(number=n, uuid=UUID(int=2**128 - 1 - n)) for n in range(len(old))]
    for path, name in zip(old, new, strict=True):
        text = path.read_text()
        for earlier, renamed in zip(old, new, strict=True):
            text = text.replace(earlier.name, renamed)
        path.unlink()
        content = gzip.compress(text.encode()) if ".gz" in name else text.encode()
        path.with_name(name).write_bytes(content)
    for location in (FOLDER, f"{FOLDER}/data/*/*.parquet", f"{FOLDER}/metadata/{new[-1]}"):
        assert value(location, "mae") == 1


def test_two_ends_of_the_history_are_refused_unless_a_hint_names_one(table, refusal, value):
    newest = metadata_files()[-1]
    shutil.copy(newest, newest.with_name(f"{newest.name[:6]}{UUID(int=0)}.metadata.json"))
    assert "could be the current one" in refusal(FOLDER, "mae")
    newest.with_name("version-hint.text").write_text(newest.name)
    assert value(FOLDER, "mae") == 1


def test_a_commit_that_failed_and_was_overtaken_is_passed_over(table, value):
    failed = metadata_files()[-2]
    shutil.copy(failed, failed.with_name(f"{failed.name[:6]}{UUID(int=0)}.metadata.json"))
    assert value(FOLDER, "mae") == 1


def test_a_field_added_to_a_struct_has_its_default_in_older_files(empty, read):
    with empty.update_schema() as schema:
        schema.add_column("meta", StructType(NestedField(99, "n", LongType())))
    empty.append(rows("a", [1, 1]).append_column("meta", [[{"n": 1}, None]]))
    with empty.update_schema() as schema:
        schema.add_column(("meta", "lab"), StringType())
    later = [{"n": 2, "lab": "new"}, {"n": 3, "lab": None}]
    empty.append(rows("a", [1, 1], 2).append_column("meta", [later]))
    amend(empty, lambda fields: fields[-1]["type"]["fields"][-1].update({"initial-default": "old"}))
    for location in (NAME, FOLDER):
        found = read(location, "mae", slice=["meta.lab", "meta.n"])
        assert (found["meta.lab"], found["meta.n"]) == (["old", None, "new", None], [1, None, 2, 3])


def test_a_variant_column_that_is_not_used_does_no_harm(table, value):
    variant = {"id": 99, "name": "payload", "type": "variant", "required": False}
    amend(table, lambda fields: fields.append(variant))
    assert value(NAME, "mae") == value(FOLDER, "mae") == 1


def test_each_file_of_deletion_vectors_is_read_once(empty, read, monkeypatch):
    """There are more of them than a small cache would hold."""
    with empty.transaction() as transaction:
        for first in range(0, 36, 2):
            transaction.append(rows("a", [1, 1]).set_column(0, "id", [[first, first + 1]]))
    add_delete_file(empty, [0], "vector")
    opened, real_open = Counter(), File.open

    def counting(file, *ahead):
        opened[file.url] += file.url.endswith(".puffin")
        return real_open(file)

    monkeypatch.setattr(File, "open", counting)
    assert sorted(read(NAME, "mae")["id"]) == list(range(1, 36, 2))
    assert list((+opened).values()) == [1] * 18
