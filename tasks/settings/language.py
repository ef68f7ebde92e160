"""The value of `--language`: a code of ISO 639, alone or with a script and a region."""

import re
from typing import Annotated

from pydantic import AfterValidator

_ALIASES = {"jp": "ja"}
"""Japan's code is often typed for Japanese, and is no other language's."""


def bare_language(tag: str) -> str:
    """The shortest code of the language, which is how metrics know it.

    >>> [bare_language(tag) for tag in ("ja-JP", "cmn_Hans", "deu", "pt-br", "yue")]
    ['ja', 'zh', 'de', 'pt', 'yue']
    """
    import langcodes

    first, *others = re.split("[-_]", tag)
    code = _ALIASES.get(first.lower(), first.lower())
    if not re.fullmatch(r"[A-Za-z]{2,3}([-_]\w+)*", tag) or not langcodes.tag_is_valid(code):
        raise ValueError(
            "give a language's code from ISO 639, such as en, ja or zh. To score each value of a "
            "column of languages, use --slice or --where"
        )
    if others and _is_pair(code, others[0]):
        raise ValueError(
            f"that is a pair of languages. Give only that of the references, such as {others[0]}"
        )
    return langcodes.Language.get(code).prefer_macrolanguage().language or code


def _is_pair(first: str, second: str) -> bool:
    """Whether the second code names another language, as in en-ja, and not a region, as in pt-br.

    One that names both a language and its country, as in en-de, is a region only in capitals.
    """
    import langcodes

    if not re.fullmatch("[a-z]{2}", second) or not langcodes.tag_is_valid(second):
        return False
    one, other = map(langcodes.Language.get, (first, second))
    is_region = langcodes.tag_is_valid(f"und-{second}")
    is_its_country = other.maximize().territory == second.upper()
    return one.language != other.language and (is_its_country or not is_region)


Language = Annotated[str, AfterValidator(bare_language)]
