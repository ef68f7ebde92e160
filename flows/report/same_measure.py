"""Which scores of earlier runs were measured as the reported run's, as a comparison has it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from saiten.tasks.result import Score
from saiten.tasks.significance.baselines import StoredSettings
from saiten.tasks.significance.signatures import Signature
from saiten.tasks.store.runs import RunStore


@dataclass(frozen=True)
class SameMeasure:
    manifest: Mapping[str, Any]
    earlier: StoredSettings

    @classmethod
    def of(cls, store: RunStore, run_id: str, earlier: Sequence[str]) -> Self:
        return cls(store.manifest(run_id), store.settings(earlier))

    def holds(self, score: Score, run_id: str, signature: str) -> bool:
        """Of one of the reported run's scores, and a signature in the earlier run."""
        ours = Signature(score.signature, self.manifest["settings"])
        theirs = Signature(signature, self.earlier.get(run_id, {}))
        optional = self.manifest.get("optional_fields", {}).get(score.metric, ())
        return signature == score.signature or ours.is_like(theirs, optional)
