#!/usr/bin/env bash
# SeaweedFS from conda-forge: the S3 server of the tests.
set -euo pipefail

tools="${SAITEN_TOOLS:-.tools}"
[ -x "$tools/seaweedfs/bin/weed" ] && exit 0

conda=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "Without micromamba, mamba or conda, put SeaweedFS's weed on PATH, or S3 tests skip." >&2
    [ -z "${CI:-}" ] || command -v weed >/dev/null
    exit
}
mkdir -p "$tools"
"$conda" create --quiet --yes --prefix "$(cd "$tools" && pwd)/seaweedfs" \
    --override-channels --channel conda-forge seaweedfs
