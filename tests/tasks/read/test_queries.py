"""`--sql` on SQLite and DuckDB files, and on a real PostgreSQL server."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

from saiten.flows.api import score
from saiten.infra.errors import InputError, RunError
from saiten.tasks.read.dataset import open_files
from saiten.tasks.read.formats import spool
from saiten.tasks.settings.run import Settings
from support.databases import PASSWORD, USER
from support.processes import free_port
from support.stack import saiten

ROWS = [
    "DROP TABLE IF EXISTS rows",
    "CREATE TABLE rows (id INTEGER, target FLOAT, prediction FLOAT, lang TEXT, extra TEXT)",
    """INSERT INTO rows VALUES (1, 1, 2, 'en', '{"k": "a", "ids": ["x", "y"]}'),
    (2, 2, 2, 'en', '{"k": "b", "ids": ["y", "x"]}'), (3, 3, 8, 'ja', '{"k": ')""",
]
ALL = "SELECT * FROM rows ORDER BY id"


def in_sqlite(*statements, name="a.db"):
    with closing(sqlite3.connect(name)) as connection, connection:
        for statement in statements:
            connection.execute(statement)
    return name


def in_duckdb(*statements, name="a.duckdb"):
    with closing(duckdb.connect(name)) as connection:
        for statement in statements:
            connection.execute(statement)
    return name


@pytest.fixture(params=["sqlite", "duckdb", pytest.param("postgres", marks=pytest.mark.slow)])
def execute(request):
    """Runs statements on each kind of database, and returns its location."""
    if request.param != "postgres":
        return {"sqlite": in_sqlite, "duckdb": in_duckdb}[request.param]
    server = request.getfixturevalue("postgres")

    def in_postgres(*statements):
        server.execute(*statements)
        return server.url

    return in_postgres


@pytest.fixture
def database(execute):
    return execute(*ROWS)


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(spool, "PART_BYTES", 4096)


def slices(result):
    return {tuple(s.slice.values()): s.value for s in result.score_list}


@pytest.mark.parametrize("end", ["", ";\n", " -- all; of them", "; -- done"])
def test_the_rows_of_a_query_are_scored(end, database, run):
    assert slices(run(database, "mae", sql=ALL + end, slice="lang")) == {
        (): 2,
        ("en",): 0.5,
        ("ja",): 5,
    }


def test_json_in_a_column_is_entered_or_read_as_a_list(database, value):
    sql = """SELECT extra, '["x"]' AS relevant FROM rows WHERE id < 3"""
    assert value(database, "mrr@2", sql=sql, prediction="extra.ids") == 0.75


def test_a_query_is_joined_to_truth(database, value, write):
    sql = "SELECT id, prediction FROM rows ORDER BY id"
    assert value(database, "mae", sql=sql, truth=write("t.csv", "id,target\n3,8\n2,2\n1,5\n")) == 1
    assert value(database, "mae", sql=sql, truth=write("t.txt", "5\n2\n8\n")) == 1


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("SELECT nothing_here FROM rows", "nothing_here"),
        ("SELEC 1", "syntax error"),
        ("SELECT * FROM rows WHERE id > 9", "no rows"),
        ("SELECT id, id, target, prediction FROM rows", "named 'id'"),
        ("SELECT id FROM rows", "needs a column"),
        (" ", "--sql is empty"),
    ],
)
def test_a_wrong_query_is_refused_with_its_cause(sql, words, database, refusal):
    assert words in refusal(database, "mae", sql=sql)


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM rows",
        "DELETE FROM rows RETURNING *",
        "WITH gone AS (DELETE FROM rows RETURNING *) SELECT * FROM gone",
        "COMMIT; DELETE FROM rows; SELECT * FROM rows",
        "CREATE TEMPORARY TABLE other AS SELECT * FROM rows",
        "COPY rows TO 'written'",
        "VACUUM INTO 'written'",
        "ATTACH 'written' AS other",
    ],
)
def test_a_query_cannot_write(sql, database, refusal, value):
    refusal(database, "mae", sql=sql)
    assert value(database, "mae", sql=ALL) == 2 and not Path("written").exists()


def test_checkpoints_are_reused_only_for_the_same_rows(database, execute):
    def scored():
        result = score(database, "mae", sql=ALL, out="out", ci=False)
        return result["mae"].value, bool(result.work["reused"])

    assert [scored(), scored()] == [(2, False), (2, True)]
    execute("UPDATE rows SET prediction = 5 WHERE id = 3")
    assert scored() == (1, False)
    assert not open_files(Settings(input=database, metrics="mae", sql=ALL)).is_versioned


def test_a_database_needs_a_query_and_cannot_be_the_truth(database, refusal, write):
    assert "--sql" in refusal(database, "mae")
    assert "--sql" in refusal(write("a.csv", "id,prediction\n1,1\n"), "mae", truth=database)


def test_a_query_needs_a_database(refusal, write):
    assert "--where" in refusal(write("a.csv", "target,prediction\n1,1\n"), "mae", sql=ALL)
    assert "does not exist" in refusal("absent.db", "mae", sql=ALL)
    assert not Path("absent.db").exists()
    with pytest.raises(InputError, match="sql="):
        score({"target": [1], "prediction": [1]}, "mae", sql=ALL)


def test_each_database_can_be_a_system(run):
    files = [in_sqlite(*ROWS, name="old.db"), in_duckdb(*ROWS, "UPDATE rows SET prediction = 2")]
    result = run(files, "mae", sql=ALL, system_per_file=True)
    assert {s.system: s.value for s in result.score_list} == {"old": 2, "a": pytest.approx(2 / 3)}


def test_a_window_runs_the_query_of_each_day(value, write):
    for day in (1, 2):
        in_sqlite(*ROWS, name=f"2026-01-0{day}.db")
        write(f"2026-01-0{day}.csv", f"id,target\n1,{2 * day}\n")
    flags = {"date": "2026-01-02", "window": 2, "truth": "{date}.csv"}
    sql = "SELECT id, prediction FROM rows WHERE id = 1"
    assert value("{date}.db", "mae", sql=sql, **flags) == 1


def test_a_window_fills_each_day_into_the_query(database, value):
    sql = "SELECT 1 AS id, target, prediction FROM rows WHERE id = {date:%d}"
    assert value(database, "mae", sql=sql, date="2026-01-03", window=2) == 2.5


COUNT = "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 9000) "


@pytest.mark.usefixtures("small_parts")
def test_sqlite_columns_widen_however_late(run, value, refusal):
    in_sqlite(*ROWS)
    late = COUNT + "SELECT id, 0 AS target, CASE WHEN id < 9000 THEN {} ELSE {} END AS {} FROM n"
    assert value("a.db", "mae", sql=late.format(0, 4500.5, "prediction")) == 4500.5 / 9000
    assert value("a.db", "mae", sql=late.format(0, "'4.5'", "prediction")) == 4.5 / 9000
    found = run("a.db", "mean:of=id", sql=late.format("NULL", "'ja'", "lang"), slice="lang")
    assert slices(found)["ja",] == 9000
    assert "Row 9,000 of the query" in refusal(
        "a.db", "mae", sql=late.format(0, "'four'", "prediction")
    )
    blobs = late.format(0, "x'ff'", "prediction")
    assert "'prediction' cannot be read" in refusal("a.db", "mae", sql=blobs)
    assert value("a.db", "mean:of=target", sql=blobs) == 0


@pytest.mark.usefixtures("small_parts")
def test_a_query_runs_once_though_its_rows_are_read_twice(monkeypatch):
    statements, connect = [], sqlite3.connect

    def traced(*arguments, **keywords):
        connection = connect(*arguments, **keywords)
        connection.set_trace_callback(statements.append)
        return connection

    in_sqlite(*ROWS)
    monkeypatch.setattr(sqlite3, "connect", traced)
    sql = COUNT + "SELECT id % 4500 AS id, id % 2 AS target, 0 AS prediction FROM n"
    result = score("a.db", "mae", sql=sql, ci=False)
    assert (result["mae"].rows, result["mae"].value, statements) == (4500, 0.5, [sql])


def test_the_types_of_duckdb_are_read(run):
    sql = """SELECT uuid() AS id, 1.50::DECIMAL(9, 2) AS target, 2::HUGEINT AS prediction,
        '"en"'::JSON AS lang, 'a'::ENUM('a', 'b') AS kind, MAP {'k': 'v'} AS tags,
        INTERVAL 1 DAY AS unused, union_value(n := 1) AS either"""
    found = run(in_duckdb(), "mae", sql=sql, slice="kind,lang,tags.k")
    assert slices(found) == {(): 0.5, ("a", "en", "v"): 0.5}


def test_the_types_of_postgres_are_read(postgres, run, value):
    postgres.execute("DROP TYPE IF EXISTS mood", "CREATE TYPE mood AS ENUM ('calm', 'sad')")
    uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    sql = f"""SELECT '{uuid}'::uuid AS id, 0.1::numeric(9, 3) AS target,
        avg(0.35) AS prediction, 'sad'::mood AS mood, 'en'::char(5) AS lang,
        123456789012345678901234::numeric AS big, '10.0.0.0/8'::cidr AS address,
        '{{"a": {{"b": 7}}}}'::jsonb AS meta, '"yes"'::json AS answer, 1.000 AS one,
        '2026-01-01 23:30+00'::timestamptz AS seen, 'infinity'::timestamptz AS until,
        ARRAY['x', 'y'] AS ranking, ARRAY['y'] AS relevant, ROW(1, 2.5) AS pair,
        ARRAY[0.25, 0.75] AS probabilities, ARRAY['{{"id": "y"}}'::jsonb] AS contexts"""
    names = "id,mood,lang,big,address,meta.a.b,answer,day"
    day = {"column": "day=CAST(seen AS DATE)", "timezone": "Asia/Tokyo"}
    found = slices(run(postgres.url, "mae", sql=sql, slice=names, **day))
    assert found.pop(()) == 0.35 - 0.1
    assert set(*found) == {
        *(uuid, "sad", "en", "123456789012345678901234", "10.0.0.0/8", "7", "yes", "2026-01-02")
    }
    for ranking, expected in {"ranking": 0.5, "contexts.*.id": 1}.items():
        flags = {"prediction": ranking, "reference": "relevant"}
        assert value(postgres.url, "mrr@2", sql=sql, **flags) == expected
    flags = {"reference": "one", "labels": "0,1"}
    assert value(postgres.url, "log_loss", sql=sql, **flags) == pytest.approx(0.2876820724)


def test_a_run_that_is_refused_leaves_no_lock(postgres):
    postgres.execute(*ROWS)
    with pytest.raises(InputError, match="needs a column") as kept:
        score(postgres.url, "bleu", sql="SELECT generate_series(1, 9000000) FROM rows")
    postgres.execute("SET lock_timeout = '20s'", "DROP TABLE rows")
    assert kept.tb


def test_a_function_cannot_write(postgres, refusal):
    postgres.execute("CREATE SEQUENCE IF NOT EXISTS counter")
    sql = "SELECT nextval('counter') AS target, 1 AS prediction"
    assert "read-only transaction" in refusal(postgres.url, "mae", sql=sql)


def test_a_wrong_password_or_port_is_refused(postgres, refusal, monkeypatch):
    closed = f"postgresql://{USER}@127.0.0.1:{free_port()}/postgres"
    assert "Connection refused" in refusal(closed, "mae", sql=ALL)
    monkeypatch.setenv("PGPASSWORD", "mistaken")
    message = refusal(postgres.url, "mae", sql=ALL)
    assert "password authentication failed" in message and "mistaken" not in message


@pytest.mark.parametrize(
    ("midway", "error", "words"),
    [
        ("pg_terminate_backend(pg_backend_pid())::int", RunError, "was lost"),
        ("1 / (n - 1500000)", InputError, "division by zero"),
    ],
)
def test_a_query_that_ends_midway_publishes_no_score(midway, error, words, postgres):
    sql = f"""SELECT n::int8 AS target, CASE WHEN n = 1500000 THEN {midway} ELSE 0 END::int8
        AS prediction FROM (SELECT generate_series(1, 2000000) AS n) AS numbers"""
    with pytest.raises(error, match=words):
        score(postgres.url, "mae", sql=sql, out="out")
    assert not list(Path("out").glob("scores/**/*.parquet"))


def test_workers_score_a_query_and_the_password_is_kept_nowhere(postgres):
    postgres.execute(*ROWS)
    flags = "-m", "mae", "--out", "out", "--workers", "1", "--json"
    done = saiten("score", postgres.url, "--sql", ALL, *flags)
    assert json.loads(done.stdout)["scores"][0]["value"] == 2, done.stderr
    kept = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    assert USER.encode() in kept
    assert PASSWORD.encode() not in kept + (done.stdout + done.stderr).encode()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1:1/db",
        "postgres://me:12/hunter2@127.0.0.1:1/db",
        "postgresql://me:hunter2?@127.0.0.1:1/db",
        "postgresql://127.0.0.1:1/db?user=me&pass%77ord=hunter2",
        "postgresql://127.0.0.1:1/db?sslpassword=hunter2",
    ],
)
@pytest.mark.parametrize("sql", [ALL, None])
def test_a_password_in_the_url_is_refused_unseen(url, sql, refusal):
    message = refusal(url, "mae", sql=sql)
    assert "PGPASSWORD" in message and "hunter2" not in message
