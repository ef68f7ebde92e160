"""One typing of each column serves metrics, filters, bins and joins."""

import datetime as dt

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from saiten.infra.errors import InputError
from saiten.tasks.settings.run import Settings

DAYS = [dt.date(2026, 9, 5), dt.date(2026, 9, 20), dt.date(2026, 10, 1), dt.date(2026, 11, 12)]
DATE_FORMATS = [
    "{0.year}/{0.month}/{0.day}",
    "{0.year}年{0.month}月{0.day}日",
    "{0.day} {0:%b} {0.year}",
    "{0:%d-%b-%Y}",
    "{0:%B} {0.day}, {0.year}",
    "{0:%d.%m.%Y}",
    "{0:%d/%m/%Y}",
    "{0.month}/{0.day}/{0.year}",
    "{0.month}/{0.day}/{0.year} 1:05 PM",
]


@pytest.fixture(params=["csv", "jsonl", "parquet"])
def table(request, write):
    """Writes a column `x` of text, beside errors of 1, 2, 4 and so on. So the sum of the errors
    tells which rows were kept."""

    def table(texts):
        errors = [2**row for row in range(len(texts))]
        if request.param == "parquet":
            rows = pa.table({"x": texts, "target": [0] * len(texts), "prediction": errors})
            pq.write_table(rows, "a.parquet", row_group_size=1)
            return "a.parquet"
        line = {"csv": '"{}",0,{}\n', "jsonl": '{{"x": "{}", "target": 0, "prediction": {}}}\n'}
        header = "x,target,prediction\n" * (request.param == "csv")
        lines = map(line[request.param].format, texts, errors)
        return write(f"a.{request.param}", header + "".join(lines))

    return table


@pytest.fixture
def kept(run):
    def kept(source, where, **flags):
        (score,) = run(source, "mae", where=where, **flags).score_list
        return round(score.value * score.rows)

    return kept


def by_slice(result):
    return {next(iter(s.slice.values())): s.value for s in result.score_list if s.slice}


@pytest.mark.parametrize("written", DATE_FORMATS)
def test_dates_are_filtered_and_sliced_as_dates(table, kept, run, written):
    source = table([written.format(day) for day in DAYS])
    assert kept(source, "x >= '2026-09-15'", partition_rows=1) == 2 + 4 + 8
    assert kept(source, "x BETWEEN '2026/9/15' AND '31 Oct 2026'") == 2 + 4
    months = {"2026-09": 1.5, "2026-10": 4, "2026-11": 8}
    assert by_slice(run(source, "mae", slice="x:by=month")) == months


@pytest.mark.parametrize("settings", [{"where": "x >= '2026-03-01'"}, {"slice": "x:by=day"}])
@pytest.mark.parametrize(
    "texts", [["02/03/2026", "04/01/2026"], ["02/03/2026", "25/01/2026", "01/25/2026"]]
)
def test_dates_that_do_not_show_their_order_are_refused(table, refusal, texts, settings):
    assert "whether the day or the month comes first" in refusal(table(texts), "mae", **settings)


def test_such_dates_can_still_be_slices_or_be_parsed_by_hand(table, kept, run):
    source = table(["02/03/2026", "04/01/2026"])
    assert by_slice(run(source, "mae", slice="x")) == {"02/03/2026": 1, "04/01/2026": 2}
    assert kept(source, "x >= '2026-03-01'", column="x=STRPTIME(x, '%d/%m/%Y')") == 1


def test_a_column_with_one_value_that_is_no_date_is_not_compared_as_text(table, refusal):
    source = table(["2026/9/5", "2026/10/1", "soon"])
    assert "compared with a date as text" in refusal(source, "mae", where="x >= '2026/9/15'")


@pytest.mark.parametrize("typed", ["2026/9/25", "25 Sep 2026", "25.09.2026", "9/25/2026"])
def test_the_date_of_a_run_may_be_written_in_those_ways(typed):
    settings = Settings.parse({"input": "a.csv", "metrics": "mae", "date": typed})
    assert settings.date == dt.date(2026, 9, 25)


def test_a_date_of_a_run_with_two_readings_is_refused():
    with pytest.raises(InputError, match="either way round"):
        Settings.parse({"input": "a.csv", "metrics": "mae", "date": "02/03/2026"})


@pytest.mark.parametrize(
    ("number", "remedy"),
    [
        (20260602, "x=STRPTIME(CAST(x AS TEXT), '%Y%m%d')"),
        (1780358400000, "x=CAST(x * 1000 AS TIMESTAMPTZ)"),
    ],
)
def test_a_number_set_against_a_date_is_refused_with_a_remedy(write, refusal, kept, number, remedy):
    source = write("a.csv", f"x,target,prediction\n{number - 1},0,1\n{number},0,2\n")
    assert "is a number, and is used as a date" in refusal(source, "mae", where="x >= '2026-06-02'")
    assert kept(source, "x >= '2026-06-02'", column=remedy) == 2


@pytest.mark.parametrize(
    ("zone", "options"),
    [("UTC", {}), ("+05:30", {}), (None, {"use_deprecated_int96_timestamps": True})],
    ids=["UTC", "an offset", "INT96"],
)
@pytest.mark.parametrize("day", ["CAST(x AS DATE)", "x::date", "DATE(x)"])
def test_the_day_of_an_instant_is_that_of_the_timezone(kept, run, zone, options, day):
    instants = [dt.datetime(2026, 3, 1, hour, tzinfo=dt.UTC) for hour in (14, 15, 23)]
    rows = {"x": pa.array(instants, pa.timestamp("us", zone)), "target": [0] * 3}
    table = pa.table(rows | {"prediction": [1, 2, 4]})
    pq.write_table(table, "a.parquet", store_schema=bool(zone), **options)
    assert kept("a.parquet", f"{day} = '2026-03-02'", timezone="Asia/Tokyo") == 2 + 4
    result = run("a.parquet", "mae", slice="x:by=day", timezone="Asia/Tokyo")
    assert by_slice(result) == {"2026-03-01": 1, "2026-03-02": 3}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("2026-05-0{}T00:00:00.000", "2026-05-0{}"),
        ("2026-05-01T0{}:00:00", "2026-05-01 0{}:00:00"),
        ("2026-05-0{}", "2026/5/{}"),
    ],
)
def test_one_time_in_two_spellings_is_one_id(write, value, ours, theirs):
    write("p.csv", f"id,prediction\n{ours.format(1)},1\n{ours.format(2)},5\n")
    write("t.csv", f"id,target\n{theirs.format(2)},2\n{theirs.format(1)},0\n")
    assert value("p.csv", "mae", truth="t.csv") == 2


@pytest.mark.parametrize(
    ("texts", "numbers", "flags"),
    [
        (["9%", "85%", "100%"], [0.09, 0.85, 1], {}),
        (["¥980", "¥1,200", "¥10,000"], [980, 1200, 10000], {}),
        (["９", "１２００．５", "１００００"], [9, 1200.5, 10000], {}),
        (["9,5", "1.234,5", "10.000,25"], [9.5, 1234.5, 10000.25], {}),
        (["9,500", "10,250", "100,125"], [9.5, 10.25, 100.125], {"decimal": ","}),
    ],
)
def test_metrics_filters_and_bins_read_the_same_numbers(write, run, kept, texts, numbers, flags):
    rows = "".join(f'"{text}",0,{2**row}\n' for row, text in enumerate(texts))
    source, edge = write("a.csv", f"x,target,prediction\n{rows}"), numbers[1]
    assert run(source, "mean:of=x", **flags).score_list[0].value == pytest.approx(sum(numbers) / 3)
    assert kept(source, f"x >= {edge}", **flags) == 2 + 4
    binned = run(source, "mae", slice=f"x:bins={edge}", **flags)
    assert by_slice(binned) == {f"<{edge}": 1, f">={edge}": 3}


def test_t_and_f_are_booleans_as_labels_in_sql_and_in_a_mean(table, value, kept):
    source = table(["t", "f", "f", "t"])
    assert value(source, "mean:of=x") == 0.5
    assert kept(source, "x") == kept(source, "x = 't'") == 1 + 8
    assert value(source, "accuracy", reference="x", prediction="target") == 0.5
    assert value(source, "auc", reference="x", score="prediction") == 0.5


def test_letters_that_are_grades_stay_labels(write, run):
    result = run(write("a.csv", "label,prediction\nf,f\nt,t\na,f\n"), "accuracy")
    assert (result["accuracy"].value, result.warnings) == (pytest.approx(2 / 3), [])


def test_a_merged_cell_holds_for_all_its_rows(run):
    book = openpyxl.Workbook()
    for row in [("store", "target", "prediction"), ("a", 0, 1), (None, 0, 3), (None, 0, 7)]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save("a.xlsx")
    assert by_slice(run("a.xlsx", "mae", slice="store")) == {"a": 2, None: 7}


@pytest.mark.parametrize(
    ("texts", "where"),
    [
        (["9", "20", "100"], "x >= '18'"),
        (["9", "20", "100"], "x BETWEEN '18' AND '200'"),
        (["9", "20", "100"], "GREATEST(x, '10') > '10'"),
        (["9%", "20%", "100%"], "x > '15%'"),
        (["¥980", "¥1,200", "¥12,000"], "'¥1,000' <= x"),
        (["9,5", "10,5", "100,5"], "x > '10,0'"),
        (["2026/9/5", "2026/10/1", "2026/11/12"], "LEAST(x, '2026/9/30') = '2026-09-30'"),
        (["01", "06", "12"], "x >= '06'"),
        (["alpha", "beta", "gamma"], "x >= 'b'"),
    ],
)
def test_text_is_ordered_by_what_it_spells(texts, where, table, kept):
    assert kept(table(texts), where) == 2 + 4


@pytest.mark.parametrize(
    ("texts", "where", "cause"),
    [
        (["9/5/26", "10/20/26", "12/1/26"], "x >= '10/1/26'", "STRPTIME"),
        (["25.09.26", "20.10.26"], "x >= '01.10.26'", "STRPTIME"),
        (["5-Sep-26", "20-Oct-26"], "x >= '1-Oct-26'", "STRPTIME"),
        (["2026/9/5", "TBD"], "x >= UPPER(x)", "STRPTIME"),
        (["9", "20", "unknown"], "x >= '18'", "TRY_CAST"),
    ],
)
def test_text_that_the_alphabet_would_misplace_is_refused(texts, where, cause, table, run):
    with pytest.raises(InputError, match=cause):
        run(table(texts), "mae", where=where)


@pytest.mark.parametrize(
    ("texts", "where"),
    [
        (["9/5/26", "10/20/26", "12/1/26"], "STRPTIME(x, '%m/%d/%y') >= '2026-10-01'"),
        (["9", "20", "100", "unknown"], "TRY_CAST(x AS DOUBLE) >= 18"),
        (["100", "20", "9"], "CONCAT(x, '') >= '18'"),
    ],
)
def test_the_remedies_for_misplaced_text_work(texts, where, table, kept):
    assert kept(table(texts), where) == 2 + 4


def test_between_semicolons_a_point_before_three_digits_needs_a_decimal_point_to_show(run, write):
    def mae(*rows, **flags):
        file = write("a.csv", "\n".join(["id;target;prediction", *rows]))
        return run(file, "mae", **flags).score_list[0].value

    with pytest.raises(InputError, match="--decimal"):
        mae("1;1.234;1.200", "2;980;1.000")
    assert mae("1;1.234;1.200", "2;980;1.000", decimal=",") == 27
    assert mae("1;1.250;1.500", "2;0.25;1.000") == 0.5
    assert mae("1;1.234.000;1234002") == 2
    truth = write("truth.csv", "id;target\n1;1.500\n2;980\n")
    predictions = write("b.csv", "id;prediction\n1;1500,5\n2;980,5\n")
    with pytest.raises(InputError, match="--decimal"):
        run(predictions, "mae", truth=truth)
    assert run(predictions, "mae", truth=truth, decimal=",").score_list[0].value == 0.5
