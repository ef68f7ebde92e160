#!/usr/bin/env bash
# What checks the deployment files without a container engine: the Dask operator's schemas, and
# Docker Compose from conda-forge.
set -euo pipefail

tools="${SAITEN_TOOLS:-.tools}"
mkdir -p "$tools"
[ -d "$tools/dask-operator" ] ||
    python -m pip install --quiet --no-deps --target "$tools/dask-operator" dask-kubernetes

[ -x "$tools/compose/bin/docker-compose" ] && exit 0
conda=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "Without micromamba, mamba or conda, put docker-compose on PATH, or its test skips." >&2
    exit 0
}
"$conda" create --quiet --yes --prefix "$(cd "$tools" && pwd)/compose" \
    --override-channels --channel conda-forge docker-compose
