#!/usr/bin/env bash
# spaCy's en_core_web_sm from conda-forge, installed by name for the `python` first on PATH.
set -euo pipefail

model=en_core_web_sm
python -c "import importlib.metadata as m; m.version('$model')" 2>/dev/null && exit 0

home="${SAITEN_TOOLS:-.tools}/parser"
found() { find "$home" -name "$model-*.dist-info" -print -quit 2>/dev/null || true; }
if [ -z "$(found)" ]; then
    conda=$(command -v micromamba || command -v mamba || command -v conda) || {
        echo "Without micromamba or conda, get the parser with: python -m spacy download $model" >&2
        exit 0
    }
    mkdir -p "$(dirname "$home")"
    "$conda" create --quiet --yes --prefix "$(cd "$(dirname "$home")" && pwd)/parser" \
        --override-channels --channel conda-forge --no-deps "spacy-model-$model=3.8"
fi

# The package is pure data and Python, so a copy is an install.
metadata=$(found)
site=$(python -c "import sysconfig; print(sysconfig.get_path('purelib'))")
cp -R "$(dirname "$metadata")/$model" "$metadata" "$site"
