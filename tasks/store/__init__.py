"""The last stage: what runs keep under `--out`. docs/reference/format.md describes it."""
