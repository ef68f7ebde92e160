"""Metrics that wait or die on cue, so that a fault comes at a known point of a real run."""

import os
import signal
import time
import uuid
from pathlib import Path

import numpy as np
from pydantic import Field

from saiten.infra.platforms import Extra
from saiten.metrics import NUMBER, Metric, RowMean, Rows, Statistic
from saiten.metrics.base.statistic import CorpusPass


class Cues:
    """A folder through which a test and the workers talk."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        self.metric = f"support.cues.Cued:cues={folder}"

    def hold(self, *parts):
        self._give("hold", parts)

    def die_on(self, *parts):
        self._give("die", parts)

    def release(self):
        self._take("hold")

    def held(self):
        """The process that waits in each partition."""
        return dict(self._notes("held"))

    def measured(self):
        """The partitions measured since the last call, with repeats."""
        parts = sorted(part for part, _ in self._notes("measured"))
        self._take("measured")
        return parts

    def obey(self, part):
        if (self.folder / f"die.{part}").exists():
            os.kill(os.getpid(), signal.SIGKILL)
        if (hold := self.folder / f"hold.{part}").exists():
            self._note("held", part)
            while hold.exists():
                time.sleep(0.02)
        self._note("measured", part)

    def _give(self, cue, parts):
        for part in parts:
            (self.folder / f"{cue}.{part}").touch()

    def _take(self, cue):
        for file in self.folder.glob(f"{cue}.*"):
            file.unlink()

    def _note(self, event, part):
        (self.folder / f"{event}.{part}.{os.getpid()}.{uuid.uuid4().hex}").touch()

    def _notes(self, event):
        return [map(int, file.name.split(".")[1:3]) for file in self.folder.glob(f"{event}.*")]


class Cued(RowMean):
    """The mean prediction. The column `part` tells it which partition it is in."""

    cues: str = Field(exclude=True)
    scale: float = 1

    def inputs(self):
        return {"prediction": NUMBER, "part": NUMBER}

    def scores(self, batch):
        Cues(self.cues).obey(int(batch.numbers("part")[0]))
        return self.scale * batch.numbers("prediction")


class Peak(CorpusPass):
    def inputs(self):
        return {"reference": NUMBER}

    def run(self, corpus):
        return corpus.reduce(lambda batch: float(batch.numbers("reference").max()), max)

    def fingerprint(self, finding):
        return repr(finding)


class ShareOfPeak(Statistic):
    def inputs(self):
        return {"prediction": NUMBER}

    def corpus_passes(self):
        return [Peak()]

    def measure(self, batch):
        return Rows({"share": np.asarray(batch.numbers("prediction") / batch.corpus_pass(Peak()))})


class Relative(Metric):
    """The mean prediction over the corpus's largest reference, which takes a corpus pass."""

    def statistic(self):
        return ShareOfPeak()

    def value(self, totals):
        return totals.mean("share")


class Demanding(ShareOfPeak):
    def extras(self):
        return [Extra("rare", "a_rare_module")]


class NeedsAnExtra(Relative):
    def statistic(self):
        return Demanding()
