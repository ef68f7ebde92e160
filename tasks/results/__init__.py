"""What runs keep under `--out`. docs/format.md describes it."""
