"""A row-cached plugin, in a module that workers can import."""

from saiten.metrics import TEXT, RowMean, RunError


class Length(RowMean):
    caches_rows = True
    factor: int = 1

    def inputs(self):
        return {"prediction": TEXT}

    def scores(self, batch):
        texts = batch["prediction"].to_pylist()
        if "stop" in texts:
            raise RunError("Stopped.")
        return [self.factor * len(text) for text in texts]
