#!/usr/bin/env bash
# WordNet 3.0 from Debian's packages, laid out as NLTK reads it. Needs no root.
set -euo pipefail

home="${SAITEN_TOOLS:-.tools}/wordnet"
[ -f "$home/corpora/wordnet/lexnames" ] && exit 0
if ! command -v apt-get >/dev/null; then
    echo "WordNet comes from Debian's packages; without apt-get, the tests that need it skip." >&2
    exit 0
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$home/corpora"
(
    cd "$work"
    packages=(wordnet-base wordnet-sense-index)
    # A new machine has no package lists, and only root may write the system's.
    own_lists=(-o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work")
    apt-get -qq download "${packages[@]}" 2>/dev/null || {
        apt-get -qq "${own_lists[@]}" update
        apt-get -qq "${own_lists[@]}" download "${packages[@]}"
    }
    for package in *.deb; do dpkg -x "$package" files; done
)

# Debian has the table of lexicographer files only in a manual page.
gzip -dc "$work/files/usr/share/man/man5/lexnames.5WN.gz" |
    awk -F'\t' 'BEGIN { split("noun verb adj adv", parts, " "); for (n in parts) code[parts[n]] = n }
        /^[0-9][0-9]\t/ { sub(/ +$/, "", $2); split($2, name, "."); print $1 "\t" $2 "\t" code[name[1]] }' \
        >"$work/lexnames"
rm -rf "$home/corpora/wordnet"
cp -r "$work/files/usr/share/wordnet" "$home/corpora/wordnet"
cp "$work/lexnames" "$home/corpora/wordnet/lexnames"
