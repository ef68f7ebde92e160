import polars as pl
import pyarrow as pa
import pytest

from saiten.metrics import InputError, score
from saiten.metrics.answers.numerals import final_numbers
from saiten.metrics.answers.numeric_match import last_numbers
from support.data import real
from support.harness import value
from support.rows import row_values

ENDINGS = {
    "2 + 3 = 5.": "5",
    "It lost -$1,200.50": "-1200.50",
    "$-7": "-7",
    "pages 3-5": "5",
    "2020-01-02": "02",
    "COVID-19": "19",
    "10 - 5": "5",
    "x = −4": "-4",
    "答えは－１，２３４．５です": "-1234.5",
    r"\boxed{12{,}500}": "12500",
    "1,000km": "1000",
    "1,000円": "1000",
    "1,2,3": "3",
    "7,1234": "1234",
    "about .5": ".5",
    "and so...5": "5",
    "No.5": "5",
    "1e-05": "1e-05",
    "2 eggs": "2",
    "none": None,
}

BY_VALUE = {
    # marked answers
    r"\boxed{84} dollars in 6 weeks": "84",
    r"\boxed{1}, no: \boxed{x = -2.5} after 3 tries": "-2.5",
    r"It is 7. Put it in \boxed{}.": "7",
    r"\boxed{\textbf{18}\text{ cm}^2} of 20": "18",
    r"\boxed{\$1,\!200}": "1200",
    r"3 ways, so \boxed{B}": None,
    r"\boxed{(3,4)}": None,
    r"\boxed{x+1}": None,
    "#### 72\nQuestion 2": "72",
    "#### $1,072 for 3 days\nDone": "1072",
    "#### 72 eggs in 3 days": "72",
    r"\boxed{3 or 4}": None,
    "#### 1. Add them\nThat makes 12.": "12",
    "#### Step 2\nThat makes 12.": "12",
    # fractions
    "3/8 of it": "3/8",
    "-1 / 3": "-1/3",
    r"$-\dfrac{2}{7}$": "-2/7",
    r"\frac12": "1/2",
    "2 1/2 cups": "5/2",
    r"2\frac{1}{2}": "5/2",
    "2½": "5/2",
    "3分の1です": "1/3",
    "三分之二": "2/3",
    "1/0": None,
    "12/25/2020": "2020",
    # marks between digits
    "3,14 Meter": "3.14",
    "0,125": "0.125",
    "7,1234": "7.1234",
    "1.234,5": "1234.5",
    "1.234.567": "1234567",
    "12\u202f500,5 €": "12500.5",
    "reste 12 500 euros": "12500",
    r"12\,500": "12500",
    "1'200": "1200",
    "1,23,456": "123456",
    "in 2020 500 came": "500",
    "at (3,4)": "4",
    "٤٢": "42",
    # scales and powers
    "has 2.5 million people": "2500000.0",
    "is -$3 Billion.": "-3000000000",
    r"\boxed{2\text{ million}}": "2000000",
    "1,5 Mio. Euro": "1500000.0",
    "are 3 millionaires": "3",
    r"is 3 \times 10^{5}": "300000",
    "is 3 x 10^-2": "0.03",
    "is 2^10": "1024",
    "2⁻¹": "1/2",
    "54 m^2.": "54",
    "54 m²": "54",
    "is 30 cm3": "30",
    r"90^\circ": "90",
    "101_2": "101",
    # Japanese, Chinese and Korean
    "3万5000円": "35000",
    "3億円": "300000000",
    "1億2,500万円": "125000000",
    "1.5万": "15000.0",
    "3万亿": "3000000000000",
    "5千米": "5",
    "3만5천원": "35000",
    "3+4で、残りは七個です。": "7",
    "二千二十六年": "2026",
    "三万五千円": "35000",
    "答案是一百零五。": "105",
    "三点五": "3.5",
    "答えは一です": "1",
    "答えは40です。一緒に三角形を見れば十分です。": "40",
    "答案是40。这是一个问题，答案唯一。": "40",
    # no one number
    r"2\sqrt{3}": None,
    "is 14 + sqrt(29)": None,
    "is 25π/2": None,
    r"is 2\pi": None,
    r"\frac{x}{2}": None,
    "is 2^n": None,
    "at 3:30": None,
    r"\sqrt{16} = 4": "4",
}


def one(prediction, reference, metric="numeric_match"):
    return value({"prediction": [prediction], "reference": [reference]}, metric)


@pytest.mark.parametrize("column", ["answer", "reference"])
def test_every_flag_of_gsm8k_is_reproduced(column):
    table = pl.read_parquet(real("gsm8k_solutions.parquet"))
    found = row_values(table.select("prediction", references=column), "numeric_match")
    assert (len(found), found.tolist()) == (5276, table["is_correct"].to_list())


def test_a_number_is_read_by_its_value():
    expected = ENDINGS | BY_VALUE
    found = final_numbers(pa.array(list(expected), pa.large_string())).to_pylist()
    assert dict(zip(expected, found, strict=True)) == expected


def test_the_answers_of_math_agree_with_math_verify():
    table = pl.read_parquet(real("math_zeroeval_l5.parquet"))
    table = table.filter(pl.col("extracted").str.contains(r"^-?[\d.,/]+$|sqrt|frac"))
    found = row_values(table.select(prediction="extracted", references="answer"), "numeric_match")
    assert (found != table["math_verify"].to_numpy()).mean() < 0.002


def test_a_literal_reading_takes_the_last_run_of_digits():
    assert one(r"\boxed{1} of 3/8", "5/8", "numeric_match:literal=true") == 1
    found = last_numbers(pa.array(list(ENDINGS), pa.large_string())).to_pylist()
    assert dict(zip(ENDINGS, found, strict=True)) == ENDINGS


@pytest.mark.parametrize(
    ("prediction", "reference", "expected"),
    [
        ("18.00", 18, 1),
        (0.1, "0.10", 1),
        (1e-7, "0.0000001", 1),
        ("-0", "0", 1),
        ("-5", "5", 0),
        ("9007199254740993", "9007199254740992", 0),
        ("9" * 5000, "9" * 5000 + ".0", 1),
        ("9" * 5000, "9" * 4999 + "8", 0),
        (None, 3, 0),
        ("3/8", "5/8", 0),
        ("6/8", 0.75, 1),
        ("1/3", "0.3333333333333333", 0),
        ("3億円", "3万円", 0),
    ],
    ids=range(13),
)
def test_numbers_are_compared_exactly(prediction, reference, expected):
    assert one(prediction, reference) == expected


def test_the_tolerance_is_relative_and_includes_its_bound():
    found = [one(text, "1", "numeric_match:tolerance=0.1") for text in ("1.1", "0.9", "1.1001")]
    assert found == [1, 1, 0]


@pytest.mark.parametrize("reference", ["four", r"5\sqrt{4}"])
def test_a_reference_without_a_number_is_invalid(reference):
    with pytest.raises(InputError, match="has no number"):
        one("4", reference)


def test_a_fraction_is_within_the_tolerance_of_its_rounded_decimal():
    assert one("0.333", "1/3", "numeric_match:tolerance=0.01") == 1


def test_predictions_without_a_number_are_counted():
    result = score({"prediction": ["no idea"], "reference": ["3,14"]}, "numeric_match", ci=False)
    assert list(result.warnings) == ["Predictions whose answer is no number, scored as wrong: 1."]


@pytest.mark.parametrize("partition_rows", [1, 2])
def test_a_mark_that_decides_rows_either_way_is_refused_until_it_is_named(partition_rows):
    table = {"prediction": ["Es sind 1.200 Euro", "Also 2,125 Meter"], "reference": [1200, 2.125]}
    with pytest.raises(InputError, match=r"one side: 2\..*decimal_comma=prediction"):
        value(table, "numeric_match", partition_rows=partition_rows)
    assert value(table, "numeric_match:decimal_comma=prediction") == 1
    assert value(table, "numeric_match:decimal_comma=none") == 0


def test_an_answer_that_is_merely_a_thousand_times_too_large_is_wrong():
    assert one("It is 5000", 5) == 0


@pytest.mark.parametrize(
    ("ending", "number"),
    [("x = 1 3/4", "7/4"), ("3/4. " + "So it is. " * 30, "3/4"), ("y = √2 + 3/4", None)],
)
def test_a_long_line_gives_the_number_that_its_ending_gives_alone(ending, number):
    texts = pa.array([ending, "Take 7 + 8 = 15. " * 40 + ending], pa.large_string())
    assert final_numbers(texts).to_pylist() == [number] * 2


def test_an_en_dash_is_a_minus_sign_unless_it_marks_a_range():
    expected = {"–5": "-5", "x = –5.": "-5", r"\boxed{–5}": "-5", "#### –5\nin 2 steps": "-5"}
    expected |= {"答えは–5です": "-5", "3–5": "5", "10%–20%": "20", "the answer – 5": "5"}
    texts = pa.array(list(expected), pa.large_string())
    assert final_numbers(texts).to_pylist() == list(expected.values())


@pytest.mark.parametrize(
    ("text", "language", "number"),
    [
        ("一万五", "zh", 15000),
        ("3万5", "zh", 35000),
        ("三百五", "zh", 350),
        ("一亿二", "zh", 120_000_000),
        ("一万零五", "zh", 10005),
        ("两千五", None, 2500),
        ("答案是3万5", None, 35000),
        ("一万五", "ja", 10005),
        ("答えは一万五です", None, 10005),
    ],
)
def test_only_chinese_drops_the_last_unit_of_a_numeral(text, language, number):
    rows = {"prediction": [text], "reference": [number]}
    found = score(rows, "numeric_match", language=language, ci=False)["numeric_match"]
    assert found.value == 1
    assert ("|numerals=" in found.signature) == (language is not None and "零" not in text)


def test_a_numeral_that_is_right_only_in_chinese_needs_the_language():
    with pytest.raises(InputError, match="language='zh'"):
        score({"prediction": ["一万五"], "reference": [15000]}, "numeric_match", ci=False)
    japanese = {"prediction": ["一万五です"], "reference": [15000]}
    assert score(japanese, "numeric_match", ci=False)["numeric_match"].value == 0


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *[(text, -5) for text in ("minus 5", "It is negative 5.", "x = Minus $5", "마이너스 5")],
        *[(text, 5) for text in ("10 minus 5", "the total minus 5", "10マイナス5", "It is 5!")],
        *[(text, 5) for text in ("tested negative 5 times", "5m", "is 5 M", "5km", "$5 more")],
        *[(text, 2_500_000) for text in ("$2.5M", "It is £2.5 m.", "2.5M dollars", "#### $2.5M")],
        (r"\boxed{\$5k}", 5000),
        ("3bn", 3 * 10**9),
        (r"\boxed{5!}", 120),
        ("It is $5!$.", 120),
        ("It costs $5!", 5),
        (r"\boxed{5!!}", None),
        ("3만 5000원", 35_000),
        ("1억 2천만 원", 120_000_000),
        ("1조 2,000억 원", 1_200_000_000_000),
        ("3만 5천 500원", 35_500),
        ("3万 5万", 50_000),
    ],
)
def test_a_sign_or_scale_counts_where_it_has_one_reading(text, number):
    [found] = final_numbers(pa.array([text], pa.large_string())).to_pylist()
    assert (found and float(found)) == number


@pytest.mark.parametrize(("text", "digits", "scaled"), [("5k", 5, 5000), ("2.5M", 2.5, 2_500_000)])
def test_a_suffix_without_a_currency_is_refused_where_it_decides(text, digits, scaled):
    for reference in (digits, scaled):
        with pytest.raises(InputError, match="suffix=scale or suffix=unit"):
            one(text, reference)
        assert one(text, reference, "numeric_match:suffix=scale") == (reference == scaled)
        assert one(text, reference, "numeric_match:suffix=unit") == (reference == digits)
    assert (one(text, text), one(text, 7), one(f"{text} in 7", 7)) == (1, 0, 1)
