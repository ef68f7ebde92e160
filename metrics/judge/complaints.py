"""What a server's error says. Servers agree on the statuses, but each has its own words."""

import json
import re
from dataclasses import dataclass

_ECHOES = ("input", "body", "failed_generation", "flagged_input")

# What a verdict can do without, and how servers name it when they refuse it.
_DISPENSABLE = {
    "system": r"system.{0,20}(?:not|n't) (?:support|allow)|(?:not|n't) support.{0,10}system"
    r"|developer instruction|roles must alternate|only user and assistant roles",
    # Gemini calls it response_schema, or says no more than that an argument is invalid.
    "response_format": r"response.?(?:format|schema|mime)|json.?schema|json mode|grammar"
    r"|structured.?output|request contains an invalid argument",
    "temperature": r"temperature",
    "max_tokens": r"max_completion_tokens.{0,10}instead",
}
_FLAGGED = r"moderation|flagged|guardrail|request blocked|content.?(?:policy|filter)"
_WRONG_REGION = (
    r"unsupported.country|(?:territory|country|region|location)(?: is)? not supported"
    r"|(?:available|supported) (?:in|from) your (?:current )?(?:region|country|location)"
)
_WRONG_MODEL = (
    r"model_not_found|(?:invalid|unknown|no such|not a valid) model|pinned to"
    r"|model\b.{0,100}(?:not found|does not exist)"
)


@dataclass(frozen=True)
class Complaint:
    status: int
    text: str

    @staticmethod
    def of(status: int, body: str) -> "Complaint":
        """Leaves out the server's echo of the request, in which a row may say anything."""
        try:
            error = json.loads(body, object_hook=lambda o: {k: o[k] for k in o if k not in _ECHOES})
        except ValueError:
            return Complaint(status, body)
        return Complaint(status, json.dumps(error, ensure_ascii=False))

    @property
    def refused_parts(self) -> list[str]:
        """A chat template that raises is a 500 on some servers."""
        parts = _DISPENSABLE if self.status in (400, 422) else ["system"] * (self.status == 500)
        return [part for part in parts if self._says(_DISPENSABLE[part])]

    @property
    def flagged(self) -> bool:
        """Refused for the row's content. OpenRouter gives that the status of a bad key."""
        return self.status in (400, 403) and self._says(_FLAGGED)

    @property
    def wrong_region(self) -> bool:
        """OpenAI and OpenRouter answer 403 to a place that they do not serve, and Gemini 400."""
        return self.status == 451 or (self.status in (400, 403) and self._says(_WRONG_REGION))

    @property
    def wrong_model(self) -> bool:
        return self.status in (404, 405) or (self._rejected and self._says(_WRONG_MODEL))

    @property
    def wrong_key(self) -> bool:
        return self.status == 401 or (self._rejected and self._says(r"api.?key"))

    @property
    def no_credit(self) -> bool:
        return self.status == 402 or "insufficient_quota" in self.text

    @property
    def daily_limit(self) -> bool:
        return self.status == 429 and self._says(r"per.?day")

    @property
    def transient(self) -> bool:
        """A request that exceeds a whole minute's tokens gets a 429 from OpenAI, every time."""
        if self.status == 429:
            return not self._says("request too large")
        return self.status in (408, 409) or self.status >= 500

    @property
    def _rejected(self) -> bool:
        return 400 <= self.status < 500 and self.status != 429

    def _says(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.text, re.IGNORECASE))
