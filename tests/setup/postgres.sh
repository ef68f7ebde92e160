#!/usr/bin/env bash
# PostgreSQL from conda-forge: the server of the tests of queries.
set -euo pipefail

tools="${SAITEN_TOOLS:-.tools}"
[ -x "$tools/postgres/bin/postgres" ] && exit 0

conda=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "Without micromamba, mamba or conda, put PostgreSQL's initdb on PATH, or its tests skip." >&2
    [ -z "${CI:-}" ] || command -v initdb >/dev/null
    exit
}
mkdir -p "$tools"
"$conda" create --quiet --yes --prefix "$(cd "$tools" && pwd)/postgres" \
    --override-channels --channel conda-forge postgresql
