"""What runs keep under `--out`. docs/format.md describes it, and promises that it stays readable."""
