"""How a query fails, in the same words for every database."""

from saiten.infra.errors import InputError
from saiten.infra.platforms import Extra
from saiten.infra.quoting import private


def require(extra: Extra, url: str) -> None:
    if not extra.installed():
        raise InputError(f"{url} needs the {extra.name!r} extra. {extra.remedy}")


def refused(url: str, words: str) -> InputError:
    """For a database's complaint about the connection or the query's text, before any row."""
    return InputError(f"The query cannot run on {url}: {words.strip()}")


def failed(url: str, words: str) -> InputError:
    """For a complaint while the query runs, which may quote a row's value."""
    return InputError(f"The query failed on {url}{private(f': {words.strip()}', '.')}")


def not_a_query(url: str) -> InputError:
    return refused(url, "--sql takes one statement that only reads rows, such as a SELECT.")
