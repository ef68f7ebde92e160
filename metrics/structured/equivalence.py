"""What `math_match` asks of math-verify. It runs in a child process, which can be stopped."""

import logging
import re
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

RIGHT, WRONG, NO_ANSWER, UNREADABLE = "right", "wrong", "no answer", "unreadable reference"

_DELIMITED = re.compile(r"(?<!\\)(?:\$|\\[(\[])|\\boxed|\\fbox")
_COMMANDS = re.compile(
    r"\\(?:text\w*|math\w+|mbox|operatorname|begin|end)\s*\{[^{}]*\}|\\[a-zA-Z]+"
)
_WORD = re.compile(r"[^\W\d_]{2}|\S\s*\n\s*\S")
_WORDS = re.compile(r"[^\W\d_]{2}:?\s+[^\W\d_]{2}|[^\W\d_]{2}:")
_E_NOTATION = re.compile(r"(?!-?[2-9]e[-+][1-6]\Z)(-?\d(?:\.\d+)?)e([-+]?\d{1,3})")
"""As floats are printed. None is printed as 2e-1, which may well be twice e, less 1."""
_ESCAPED_BRACE = re.compile(r"\\[\\{}]")


def equivalence_check() -> Callable[[str, tuple[str, ...]], str]:
    """The verdict on a prediction and its references."""
    import math_verify

    logging.disable()
    sys.addaudithook(_allow_only_arithmetic)
    # math-verify's own limits are off, as they cannot interrupt one long step.
    parse = partial(math_verify.parse, parsing_timeout=None)
    verify = partial(math_verify.verify, timeout_seconds=None)

    @lru_cache(maxsize=4096)
    def read_reference(text: str) -> list[Any]:
        text = text.rpartition("####")[2].strip()  # GSM8K's solutions end so
        bare = _ESCAPED_BRACE.sub("", text)
        if not text or bare.count("{") != bare.count("}"):
            return []
        if _is_bare(text, _WORDS):
            return parse(_boxed(text))
        return parse(text) or parse(_boxed(text))

    def read_prediction(text: str) -> list[Any]:
        whole = parse(_boxed(text)) if text.strip() and _is_bare(text, _WORD) else []
        return whole if any(not isinstance(form, str) for form in whole) else parse(text) or whole

    def check(prediction: str, references: tuple[str, ...]) -> str:
        golds = list(map(read_reference, references))
        if not all(golds):
            return UNREADABLE
        if not (answer := read_prediction(prediction)):
            return NO_ANSWER
        return RIGHT if any(verify(gold, answer) for gold in golds) else WRONG

    # math-verify hides its errors, and this also compiles its patterns on no row's time.
    if check(r"The answer is $\frac{2}{4}$.", ("0.5",)) != RIGHT:
        raise RuntimeError("math-verify cannot read LaTeX. Install the 'math' extra again.")
    return check


def _is_bare(text: str, prose: re.Pattern[str]) -> bool:
    """Whether it is a formula without delimiters, of which math-verify would read only a part.

    >>> [_is_bare(text, _WORD) for text in (r"2\\sqrt{3}", r"5 \\text{ cm}", "$2$", "It is 2")]
    [True, True, False, False]
    """
    return not _DELIMITED.search(text) and not prose.search(_COMMANDS.sub(" ", text))


def _boxed(formula: str) -> str:
    """A number such as 1e-7 is spelled out, as in LaTeX its e would be Euler's number."""
    formula = formula.strip()
    if number := _E_NOTATION.fullmatch(formula):
        formula = rf"{number[1]} \times 10^{{{int(number[2])}}}"
    return rf"\boxed{{{formula}}}"


def _allow_only_arithmetic(event: str, arguments: tuple[Any, ...]) -> None:
    """An audit hook that lets SymPy's parser evaluate nothing but its own kinds of expression.

    That parser rewrites a text as Python, and runs that in `eval_expr`. math-verify gives it only
    numbers and operators, and this keeps it so whatever a later version may pass on.
    """
    if event != "exec" or sys._getframe(1).f_code.co_name != "eval_expr":
        return
    import sympy

    code = arguments[0]
    named = [getattr(sympy, name, None) for name in code.co_names]
    kinds = [value if isinstance(value, type) else type(value) for value in named]
    has_code = any(isinstance(constant, type(code)) for constant in code.co_consts)
    if has_code or not all(issubclass(kind, sympy.Basic) for kind in kinds):
        raise ValueError("only arithmetic is evaluated")
