"""The number that a worked answer arrives at, read by its value however it is written."""

from __future__ import annotations

import decimal
import math
import re
from collections.abc import Iterator
from decimal import Decimal

import polars as pl
import pyarrow as pa

EXACT = decimal.Context(decimal.MAX_PREC, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
"""Under it, sums and products of decimals are never rounded."""

_SCALE_WORDS = {
    2: "hundred",
    3: "thousand|tausend|mille|тысяч[аи]?|тыс",
    5: "lakhs?",
    6: "millions?|millionen|mio|mill[oó]n(?:es)?|milion[ei]|milhão|milhões|миллион(?:а|ов)?|млн",
    7: "crores?",
    9: "billions?|milliard(?:s|en?)?|mrd|miliard[io]|bilhão|bilhões|миллиард(?:а|ов)?|млрд",
    12: "trillions?|billionen",
}
"""By their power of ten."""
_SCALE_WORD = "|".join(_SCALE_WORDS.values())
_SUFFIXES = {
    "k": " thousand",
    **dict.fromkeys(["m", "mm", "mn"], " million"),
    **dict.fromkeys(["b", "bn"], " billion"),
    **dict.fromkeys(["t", "tn"], " trillion"),
}
_SUFFIX = f"(?i:{'|'.join(_SUFFIXES)})(?![A-Za-z0-9])"
_SCALED = re.compile(
    rf"[$€£¥₹]\d[\d,.]*(?<=\d) ?{_SUFFIX}(?![$^_-]| ?[+=])"  # but $5k$ is algebra
    rf"|\d ?{_SUFFIX}(?= ?[€£]| (?:dollars|euros|USD|EUR|GBP)\b)|\d ?bn\b"
)
"""In an amount of money a suffix has one reading."""
BARE_SUFFIX = "[0-9][kKMB](?:[^A-Za-z0-9]|$)"
"""Elsewhere it may be a scale or a unit: 5k is also a race, and 2.5M a concentration."""
_WORD_AS_SIGN = re.compile(
    r"""((?:\A|[=:≈{#]|\b(?:is|are|was|be|equals?|gets?|gives?|of|to|at|about))[\s*"$]*)"""
    r"(?:minus|negative)[ }]+(?=[$€£¥]?\.?\d|\\frac)",
    re.IGNORECASE,
)
"""Only where no operand comes before it: 10 minus 5, or the total minus 5, is a subtraction."""
_FACTORIAL = re.compile(r"([{$=] *)(\d{1,3})!(?= *[}$])")
"""Only at the end of a formula. In a sentence the mark is an exclamation."""

_HAN_DIGITS = str.maketrans("〇零一二两兩三四五六七八九", "0012223456789")
_SMALL_UNITS = {"十": 10, "百": 100, "千": 1000, "십": 10, "백": 100, "천": 1000}
_MYRIADS = {
    **dict.fromkeys("万萬만", 10**4),
    **dict.fromkeys("億亿억", 10**8),
    "兆": 10**12,
}
_UNIT = f"[{''.join([*_SMALL_UNITS, *_MYRIADS])}]"
_GROUP = r"(?:\d,\d{3}|\d{1,4})(?![.,]?\d|[%年년])(?:[千百十천백십]\d{0,3})*+"
_SPACE_IN_NUMERAL = re.compile(
    rf"(?<=[\d千百十천백십])(?:([万萬만]) (?={_GROUP}(?![万萬만億亿억兆]))"
    rf"|([億亿억]) (?={_GROUP}(?![億亿억兆]))|(兆) (?={_GROUP}(?!兆))"
    r"|(천) (?=\d{1,3}(?![.,]?\d|[%년천만억])))"
)
"""Korean puts a space after each unit, as in 3만 5000. Only a smaller part continues a number."""
_KOREAN_TRILLION = re.compile(r"(?<=\d)조(?= ?원| ?\d[\d,천백십]*억)")
"""Anywhere else 조 may be an article of a law, or a team."""
_NEXT_WORD = "千[米克瓦卡焦]|百分"
"""Here the character belongs to the next word: 5千米 is five kilometres."""
_HAN = "[〇零一二两兩三四五六七八九十百千万萬億亿兆]"
_AFTER_HAN = (
    "[つ個个円元人名本枚匹頭台冊歳岁回次倍年月日天時分秒点件只页頁米杯度通]|小时|公[里斤]|千[米克]"
    r"|キロ|メートル|グラム|ドル|です|だ|であ|とな|にな|[^\w]|$"
)
"""A counter, a copula or a stop. Before anything else a numeral is part of a word, as in 三角形."""
_ALSO_WORDS = ("一", "两", "兩", "十")
"""As in 一个 (a), 这两个 (both) and 十分 (enough). They count where no other number does."""
SHORTENED = "[百千万萬億亿][1-9１-９一二三四五六七八九]"
"""Spoken Chinese drops the last unit: 一万五 is 15,000. In Japanese it is 10,005."""
KANA = "[ぁ-ゟァ-ヺ]"
_SHORTENED = re.compile(SHORTENED)
_LAST_UNIT = {
    "百": "十",
    "千": "百",
    **dict.fromkeys("万萬", "千"),
    **dict.fromkeys("億亿", "千万"),
}
_DASH_AS_SIGN = re.compile(r"""(?:(?<![^\s=:≈(\[{^/$*"'はが是为為])|(?<=\d[eE]))[–‒]""")
"""Anywhere else an en dash marks a range, as in 10%–20%."""

_VULGAR = dict(zip("½⅓⅔¼¾⅕⅛", ["1/2", "1/3", "2/3", "1/4", "3/4", "1/5", "1/8"], strict=True))
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"
_SUPERSCRIPT = re.compile(f"[{_SUPERSCRIPTS}]+")
_FROM_SUPERSCRIPT = str.maketrans(_SUPERSCRIPTS, "0123456789-")
_ZEROS = "０٠۰०০๐"
"""Full-width, Arabic, Persian, Devanagari, Bengali and Thai. The other digits follow each."""
_PLAIN = {
    **{chr(ord(zero) + digit): str(digit) for zero in _ZEROS for digit in range(10)},
    **dict(zip("．，－−／：٫٬", ".,--/:.,", strict=True)),
    **dict.fromkeys(["\u00a0", "\u2009", "\u202f", r"\,", r"\;"], " "),
    **dict.fromkeys([r"^\circ", r"^{\circ}", r"^{th}", r"^\text{th}", r"^{\text{th}}"], "°"),
    **{vulgar: f" {fraction}" for vulgar, fraction in _VULGAR.items()},
    **{"{,}": ",", r"\!": "", r"\dfrac": r"\frac", r"\tfrac": r"\frac", r"\$": "$"},
}

_BRACED = r"[^{}]"
for _ in range(4):  # levels of braces inside a box
    _BRACED = rf"(?:[^{{}}]|\{{{_BRACED}*\}})"
_MARKED = (
    rf"\\(?:boxed|fbox)\s*\{{{_BRACED}*\}}"
    # GSM8K's mark. A heading of Markdown has a word next, or a number with a stop and a title.
    r"|#### *[*$€£¥]*[-−–]?[$€£¥]?\.?[0-9][^\n]*"
)
_NOT_AN_ANSWER = r"^\\\w+\s*\{[\s.]*\}$|^#### *\**[0-9]+(?:[.):]|\.[0-9]+\.?) +\**\p{Lu}"

_DIGITS = r"""(?:
    \d{1,3} (?:\.\d{3})+ ,\d+ (?!,\d)                      # 1.234,5
  | \d{1,3} (?:\.\d{3}){2,} (?!\d)                         # 1.234.567
  | [1-9]\d{0,2} (?:[ '’]\d{3}(?!\d))+ (?:[.,]\d+)?         # 1 234,5
  | [1-9]\d{0,2} (?:,\d\d){0,4} (?:,\d{3}(?!\d))+ (?:\.\d+)?  # 1,234.5 and India's 1,23,456
  | (?<![(\[,]) \d++ ,\d++ (?![,.]\d)                       # 3,14 but no list: (3,4) or 1,2,3
  | \d++ (?:\.\d+)?
  | (?<![A-Za-z.\d]) \.\d+
)"""
_EXPONENT = r"(?:\{\ *-?\d{1,3}\ *\} | \(-?\d{1,3}\) | -?\d{1,3}(?!\d))"
_ARGUMENT = rf"(?:\{{\ *-?{_DIGITS}\ *\}} | \d)"
_NUMERAL = re.compile(rf"\d|{_HAN}")
_NUMBER = re.compile(
    rf"""
    (?![A-Zabd-jln-z\ ]) (?:                              # nothing begins so, which saves time
    (?P<other> (?<=[A-Za-z}})])\^{_EXPONENT} | _\{{?\d+ | (?<![A-Za-z])[ckm]?m[23](?!\d)
             | (?:唯|统|統|同|万|每|第|之)一 | 百分之 )       # m^2, x_1, cm3, and words with 一
  | (?:\d++/){{2,}} (?P<end_of_date>\d+)
  | (?P<clock> \d++ (?::\d+)+ )
  | (?P<sign> (?<![A-Za-z\d]) -[$€£¥]? | [负負] | (?<!\d)(?<!\d\ )(?:マイナス|마이너스)\ ? )?
    (?:
        (?:(?P<whole>\d++)\ *)? \\frac\ *(?P<above>{_ARGUMENT})\ *(?P<below>{_ARGUMENT})
      | (?:(?P<mixed>\d++)\ +(?=\d+/))? (?P<numerator>{_DIGITS}) \ ?[/⁄]\ ?
        (?P<denominator>-?{_DIGITS}) (?!/\d)
      | (?P<parts>\d++|{_HAN}++) 分[の之] (?P<taken>\d+|{_HAN}+)
      | (?P<myriads> (?:{_DIGITS}\ ?(?:(?!{_NEXT_WORD}){_UNIT})+)+ (?:零?{_DIGITS})? )
      | (?P<han> (?<!{_HAN}) (?![万萬億亿兆]|{_NEXT_WORD})
        {_HAN}+? (?:点[〇零一二三四五六七八九]+)? )
        (?={_AFTER_HAN})
      | (?P<digits>{_DIGITS})
        (?: [eE](?P<e>[-+]?\d{{1,3}})\b
          | \ *(?:[x×*·]|\\times|\\cdot)\ *10\^(?P<tens>{_EXPONENT})
          | \^(?P<power>{_EXPONENT}) )?
    )
    (?P<scale> (?: (?:\ |\$|\\text\{{)* (?i:{_SCALE_WORD})\b )* ) )
    """,
    re.VERBOSE,
)
_BREAK = re.compile(r'[="]|\. | \+ ')
"""No match of `_NUMBER` reaches across one of these, so a search may begin there."""
_TAIL = 120
"""About as many characters at the end of a line usually hold its last number."""
_FORMULA = re.compile(r"(?:[\d.{}()^/+*·× √π-]|\\*(?:sqrt|frac|cdot|times|left|right)|\\pi\b)+")
_IRRATIONAL = re.compile(r"sqrt|√|π|\\pi|frac|\^")

_PLAIN_NUMBER = r"\$?(-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?)"
_MARKS_PLAINLY = rf"\A(?:#### |\\boxed\{{){_PLAIN_NUMBER}\}}?\z"
_ENDS_PLAINLY = (
    rf'(?:\A|[A-Za-z=>] |[A-Za-z"]: )["*]*{_PLAIN_NUMBER}(?:[ .\n*%$"][ .\nA-Za-z*"}}`]*)?\z'
)
"""Most answers are plain digits that need none of the above, and Polars finds those at once."""
_ONLY_SEEMS_PLAIN = (
    rf"(?i)(?:[0-9][ $*]+(?:{_SCALE_WORD}|sqrt|(?:{'|'.join(_SUFFIXES)})(?-u:\b))"
    r"|(?:sqrt|frac|minus|negative) [-$0-9.]+)[^0-9]*\z"
)


def final_numbers(
    texts: pa.LargeStringArray,
    decimal_comma: bool = False,
    language: str | None = None,
    suffixes: bool = False,
) -> pa.LargeStringArray:
    r"""Each text's answer, in plain digits or as a fraction of them. Null where there is none.

    The answer is in the last \boxed{} or after the last ####, or else it is the last number.
    `decimal_comma` decides what the digits cannot: whether 1,200 or 1.200 is a thousand and more.
    The `language`, or else each text's characters, decide whether 一万五 is Chinese for 15,000.
    `suffixes` says that 5k is 5,000 even without a currency.

    >>> texts = [r"\boxed{3/8} of 16", "2.5 million", "3万5000円", "54 m^2", "none"]
    >>> final_numbers(pa.array(texts, pa.large_string())).to_pylist()
    ['3/8', '2500000.0', '35000', '54', None]
    """
    whole = pl.Series(texts)
    marked = _marked_parts(whole)
    is_marked = marked.is_not_null()
    found = marked.str.extract(_MARKS_PLAINLY).zip_with(is_marked, whole.str.extract(_ENDS_PLAINLY))
    unusual = found.is_null() | whole.str.contains(_ONLY_SEEMS_PLAIN)
    if decimal_comma:
        unusual |= found.str.contains(".", literal=True).fill_null(False)
    if unusual.any():
        answers = marked.zip_with(is_marked, whole).filter(unusual).str.replace_many(_PLAIN)
        chinese = [_drops_a_unit(text, language) for text in whole.filter(unusual)]
        rest = list(zip(answers, is_marked.filter(unusual), chinese, strict=True))
        with decimal.localcontext(EXACT):
            numbers = {answer: _read(*answer, decimal_comma, suffixes) for answer in set(rest)}
        found = found.scatter(unusual.arg_true(), [numbers[answer] for answer in rest])
    return found.to_arrow().cast(pa.large_string())


def as_fraction(number: str) -> tuple[Decimal, Decimal]:
    """The numerator and denominator of one of `final_numbers`."""
    numerator, _, denominator = number.partition("/")
    return Decimal(numerator), Decimal(denominator or 1)


def _marked_parts(texts: pl.Series) -> pl.Series:
    """The last box or line of ####. Null for a text that has neither."""
    if not texts.str.contains(r"\\boxed|\\fbox|####").any():
        return texts.clear(len(texts))
    marked = texts.str.extract_all(_MARKED)
    return marked.list.filter(~pl.element().str.contains(_NOT_AN_ANSWER)).list.last()


def _drops_a_unit(text: str, language: str | None) -> bool:
    """Whether the text has a numeral such as 一万五 and is Chinese. Shift JIS has no simplified
    characters, and Japanese writes no number with 兩 or after 是."""
    if language == "ja" or not _SHORTENED.search(text):
        return False
    han = "".join(re.findall("[一-鿿]", text))
    only_chinese = re.search("[兩是]", han) or b"?" in han.encode("cp932", "replace")
    return language == "zh" or bool(only_chinese and not re.search(KANA, text))


def _read(
    text: str, is_marked: bool, chinese: bool, decimal_comma: bool, suffixes: bool
) -> str | None:
    text = _respelled(text, suffixes)
    number = _marked_number(text) if is_marked else _last_number(text)
    return _value(number, decimal_comma, chinese) if number else None


def _respelled(text: str, suffixes: bool) -> str:
    """With signs, scales and powers as `_NUMBER` reads them. Cheap tests spare slow searches."""
    if not text.isascii():
        text = _DASH_AS_SIGN.sub("-", text)
        text = _SUPERSCRIPT.sub(lambda power: f"^{power[0].translate(_FROM_SUPERSCRIPT)}", text)
        text = _SPACE_IN_NUMERAL.sub(r"\1\2\3\4", _KOREAN_TRILLION.sub("兆", text))
    if "minus" in (lower := text.lower()) or "negative" in lower:
        text = _WORD_AS_SIGN.sub(r"\1-", text)
    if "!" in text:
        text = _FACTORIAL.sub(lambda found: f"{found[1]}{math.factorial(int(found[2]))}", text)
    text = _SCALED.sub(_spell_suffix, text)
    return re.sub(BARE_SUFFIX, _spell_suffix, text) if suffixes else text


def _spell_suffix(amount: re.Match[str]) -> str:
    return re.sub(" ?([A-Za-z]+)", lambda suffix: _SUFFIXES[suffix[1].lower()], amount[0])


def _marked_number(text: str) -> re.Match[str] | None:
    """The number after any equals sign. A box with a pair or a sum in it holds no one number."""
    if text.startswith("####"):
        return next(iter(_numbers_in(text.rpartition("=")[2])), None)
    result = re.split(r"=|≈|\\approx", text.partition("{")[2].removesuffix("}"))[-1]
    numbers = _numbers_in(result)
    is_formula = re.search(r"[^\seE] *\+|[\d)]!", result)
    return numbers[0] if len(numbers) == 1 and not is_formula else None


def _last_number(text: str) -> re.Match[str] | None:
    word = None
    for line in filter(_NUMERAL.search, reversed(text.splitlines())):
        for number in _numbers_from_the_end(line):
            if number["han"] not in _ALSO_WORDS:
                return number
            word = word or number
    return word


def _numbers_from_the_end(line: str) -> Iterator[re.Match[str]]:
    """The numbers, last first. A long line is searched whole only if its tail is not enough."""
    cut = _BREAK.search(line, len(line) - _TAIL) if len(line) > _TAIL else None
    start = cut.start() if cut else 0
    yield from reversed(_numbers_in(line, start))
    if start:
        yield from (number for number in reversed(_numbers_in(line)) if number.start() < start)


def _numbers_in(text: str, start: int = 0) -> list[re.Match[str]]:
    return [number for number in _NUMBER.finditer(text, start) if not number["other"]]


def _value(number: re.Match[str], decimal_comma: bool, chinese: bool) -> str | None:
    """None for a time of day, a ratio, a division by zero, or a part of a formula such as 2√3."""
    if number["clock"] or _is_in_formula(number):
        return None

    def read(*groups: str) -> Decimal:
        written = next(filter(None, map(number.group, groups)), "0").strip("{}() ")
        if chinese and _SHORTENED.fullmatch(written[-2:]):
            written += _LAST_UNIT[written[-2]]
        return _from_numerals(written, decimal_comma)

    if number["digits"] and not any(number.group("tens", "power", "scale")):
        exponent = f"e{number['e']}" if number["e"] else ""
        return "-" * bool(number["sign"]) + _plain(number["digits"], decimal_comma) + exponent
    top = read("above", "numerator", "taken", "myriads", "han", "digits", "end_of_date")
    bottom = Decimal(1)
    if any(number.group("below", "denominator", "parts")):
        bottom = read("below", "denominator", "parts")
        top += read("whole", "mixed") * bottom
    elif number["power"]:
        power = read("power")
        top = top ** abs(power) if power else bottom
        top, bottom = (bottom, top) if power < 0 else (top, bottom)
    tens = read("tens", "e") + sum(
        power
        for word in re.findall(r"\w+", number["scale"] or "")
        for power, words in _SCALE_WORDS.items()
        if re.fullmatch(words, word.lower())
    )
    top *= Decimal(10) ** tens if tens >= 0 else Decimal(1).scaleb(tens)
    top = -top if number["sign"] else top
    return None if not bottom else f"{top:f}" if bottom == 1 else f"{top:f}/{bottom:f}"


def _is_in_formula(number: re.Match[str]) -> bool:
    """Whether a root, π or an unread fraction or power stands in one formula with the number."""
    text = number.string
    before = text[: number.start()].rpartition(". ")[2].rpartition("=")[2]
    touching = [run[0] for run in _FORMULA.finditer(before) if run.end() == len(before)]
    if after := _FORMULA.match(text, number.end()):
        touching.append(after[0].partition(". ")[0])
    return before.endswith("}{") or any(map(_IRRATIONAL.search, touching))


def _plain(digits: str, decimal_comma: bool) -> str:
    """Without the marks between thousands, and with a point before any decimals."""
    bare = re.sub("[ '’]", "", digits)
    marks = re.findall("[.,]", bare)
    if not marks:
        return bare
    if len(marks) > 1:
        groups = marks[-1] == marks[0]
    else:
        could_group = re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", digits)
        groups = bool(could_group) and marks[0] == ("." if decimal_comma else ",")
    *whole, last = re.split("[.,]", bare)
    return "".join(whole) + ("" if groups else ".") + last


def _from_numerals(written: str, decimal_comma: bool) -> Decimal:
    """Digits, Han numerals or both: 3万5000 is 3 × 10,000 + 5,000."""
    written = written.translate(_HAN_DIGITS).replace("点", ".")
    total = myriad = digits = Decimal(0)
    for token in filter(None, map(str.strip, re.split(f"({_UNIT})", written))):
        if token in _SMALL_UNITS:
            myriad, digits = myriad + (digits or 1) * _SMALL_UNITS[token], Decimal(0)
        elif token in _MYRIADS:
            # A larger unit also multiplies the smaller ones before it, as in 3万亿.
            smaller = total % _MYRIADS[token]
            total += (smaller + myriad + digits or 1) * _MYRIADS[token] - smaller
            myriad = digits = Decimal(0)
        else:
            digits = Decimal(_plain(token, decimal_comma))
    return total + myriad + digits
