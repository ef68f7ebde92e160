"""Where the endpoint is, and the key to it, which must show up nowhere."""

import os
import re
from dataclasses import dataclass, field

from saiten.infra.errors import InputError
from saiten.infra.quoting import private

KEY_VARIABLE = "OPENAI_API_KEY"
URL_VARIABLE = "OPENAI_BASE_URL"
_OPENAI = "https://api.openai.com/v1"
# With the hosts for data residency, such as eu.api.openai.com.
_AT_OPENAI = re.compile(r"https://(?:[a-z]+\.)?api\.openai\.com(?::443)?(?:/.*)?", re.IGNORECASE)
_PLAIN_URL = re.compile(r"https?://(?:[\w.-]+|\[[\da-fA-F:.]+\])(?::\d{1,5})?(?:/[^\s@?#]*)?")
# A local server's stand-in for a key, such as "x" or "none", also occurs in ordinary words.
_SHORTEST_SECRET = 8


@dataclass(frozen=True)
class Access:
    url: str
    key: str = field(repr=False)
    """Empty for a server that needs none."""
    variable: str | None
    """Where the key is looked for."""
    is_openai: bool
    """Whether this is the server that the environment's OPENAI_ variables are meant for."""

    @staticmethod
    def from_environment(base_url: str | None, key_env: str | None) -> "Access":
        """Runs on the worker, so that the key never travels."""
        url, configured = address(base_url), os.environ.get(URL_VARIABLE, "").rstrip("/")
        is_openai = url == configured or bool(_AT_OPENAI.fullmatch(url))
        variable = key_env or (KEY_VARIABLE if is_openai else None)
        key = os.environ.get(variable, "").strip() if variable else ""
        if not re.fullmatch(r"[!-~]*", key):
            raise InputError(f"{variable} holds a character that no key has. Set it again.")
        if key_env and not key:  # it may be the key itself, given by mistake
            raise InputError(
                f"The variable that key_env= names{private(f', {key_env},')} is not set. "
                "Set it in the environment of every worker."
            )
        if not (base_url or configured or key):
            raise InputError(
                f"The judge needs {KEY_VARIABLE} in the environment of every worker, "
                "or base_url= for another server."
            )
        return Access(url, key, variable, is_openai)

    @property
    def token(self) -> str:
        """The key, or a stand-in: OpenAI's client insists on one."""
        return self.key or "none"

    @property
    def remedy(self) -> str:
        """For a server that wants another key."""
        if self.variable:
            return f"Set {self.variable} on every worker."
        return (
            f"{KEY_VARIABLE} goes only to OpenAI or {URL_VARIABLE}, so name the variable that "
            "holds this server's key with key_env=NAME."
        )

    def redact(self, text: str) -> str:
        """Servers echo keys, whole or partly masked."""
        if len(self.key) < _SHORTEST_SECRET:
            return text.replace(f"Bearer {self.key}", "Bearer [key]") if self.key else text
        masked = rf"{re.escape(self.key[:3])}[\w-]*(?:\*+|\.\.\.)[\w-]+"
        return re.sub(masked, "[key]", text.replace(self.key, "[key]"))


def address(base_url: str | None) -> str:
    return require_plain(base_url or os.environ.get(URL_VARIABLE) or _OPENAI).rstrip("/")


def require_plain(url: str) -> str:
    """The message leaves the address out, as what is wrong with it may be a password."""
    if not _PLAIN_URL.fullmatch(url):
        raise InputError(
            "The judge's base_url must look like http://HOST:PORT/v1, without credentials or a "
            "query, because it is stored with the results. Put the key in an environment "
            "variable, and name that with key_env=."
        )
    return url


def require_variable_name(key_env: str) -> None:
    """The message leaves it out, as it may be the key itself."""
    if not re.fullmatch(r"[A-Za-z_]\w*", key_env):
        raise InputError(
            "The judge's key_env must be the name of an environment variable, such as "
            "GEMINI_API_KEY, and never the key, because it is stored with the results."
        )
