"""Rewrites the flags that a message names as the keywords that a Python caller would type."""

import re
from functools import cache
from typing import Any, get_args

from saiten.tasks.settings.run import Settings

_FLAG = re.compile(
    r"\ufff9.*?\ufffb|`saiten [^`]*`"  # a user's value, and a command, which stay as they are
    r"|(?<![\w/'\"-])(?:--(?P<flag>[a-z]+(?:-[a-z]+)*)|-m)(?![\w=/-])"
    r"(?: (?P<value>'[^']*'|\"[^\"]*\"|[\w:,./@=-]*\w)(?=(?P<end>[.,;:)`]|$)?))?",
    re.DOTALL,
)
_PROSE = {"and", "or", "is", "has", "does", "gives", "names", "once", "too", "instead", "alone"}
_PROSE |= {"either", "here", "unset"}
"""Words that may end a sentence after a flag, and are not its value."""


def in_keywords(message: str) -> str:
    """
    >>> in_keywords("--per-row needs --out. Pass --as-is ids or --baseline '', or use --no-ci.")
    "per_row=True needs out=. Pass as_is='ids' or baseline='', or use ci=False."
    """
    return _FLAG.sub(_as_keyword, message)


def _as_keyword(match: re.Match[str]) -> str:
    if not match[0].startswith("-"):
        return match[0]
    name, value = (match["flag"] or "metrics").replace("-", "_"), match["value"]
    rest = f" {in_keywords(value)}" if value else ""
    if (field := Settings.model_fields.get(name.removeprefix("no_"))) is None:
        return match[0]
    if field.annotation is bool:
        return f"{name.removeprefix('no_')}={not name.startswith('no_')}{rest}"
    if value is None:
        return f"{name}="
    if value[0] in "'\"" or value.isdigit():
        return f"{name}={value}"
    is_known = value in _choices(name) or re.search(r"[\d:,]|^last$", value)
    ends_a_clause = match["end"] is not None or (name == "language" and len(value) == 2)
    is_value = is_known or (ends_a_clause and value not in _PROSE)
    return f"{name}={value!r}" if is_value else f"{name}={rest}"


@cache
def _choices(name: str) -> set[str]:
    def texts(annotation: Any) -> list[str]:
        if isinstance(annotation, str):
            return [annotation]
        return [text for part in get_args(annotation) for text in texts(part)]

    return set(texts(Settings.model_fields[name].annotation))
