#!/bin/bash
# Writes the subfolders of one version with a binary that stores it. Usage: write.sh VERSION BINARY
#   1: release 0.1.0 (commit a61b16c)
#   2: release 0.2.0 (commit 69432b4)
#   3: the current version. Its files are only read and written again, so it has no tables, expected values or state.
set -euo pipefail
version=$1
binary=$(realpath "$2")
cd "$(dirname "$0")/$version"
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
rm -rf tables models moments state
mkdir models moments
tables=../2/tables
if [[ $version != 3 ]]; then
    tables=tables
    mkdir tables state
    source ./tables.sh
fi

run() { "$binary" "$@" --quiet >/dev/null; }

# For each line of models.txt: a model of both halves, and its predictions for the new rows.
while read -r name flags; do
    read -ra flags <<<"$flags"
    train=("$tables/first.csv" "$tables/second.csv") new=tables/new.csv shown=()
    [[ $name == svmlight ]] && train=(tables/train.svm) new=tables/new.svm
    run -i "${train[@]}" -o "models/$name.json" "${flags[@]}"
    [[ $version == 3 ]] && continue
    [[ $version != 1 ]] && shown+=(--explain)
    [[ ${flags[*]} == *--posterior* ]] && shown+=(--interval 0.9)
    run predict -m "models/$name.json" -i "$new" -o "models/$name.csv" "${shown[@]}"
done <models.txt

# coefficients FILE FLAGS...: a fit's coefficients, as a table.
coefficients() {
    local file=$1
    shift
    run "$@" -o "$scratch/fit.json"
    "$binary" export -m "$scratch/fit.json" --format csv -o - >"$file"
}
# For each line of scans.txt: the first half's moments and state entry, and fits of those moments and of both halves.
while read -r name flags; do
    read -ra flags <<<"$flags"
    run scan -i "$tables/first.csv" -o "moments/$name.moments" "${flags[@]}"
    [[ $version == 3 ]] && continue
    coefficients "moments/$name.fixed.csv" -i "moments/$name.moments" -l 2
    method=(-l 2)
    if [[ ${flags[*]} == *--folds* ]]; then
        method=(-l cv --lambda-grid 0.01,0.1,0.3,1,3,10,100)
        coefficients "moments/$name.cv.csv" -i "moments/$name.moments" "${method[@]}"
    fi
    coefficients "moments/$name.whole.csv" -i tables/first.csv tables/second.csv "${flags[@]}" "${method[@]}"
    # An entry is kept only if it is smaller than its file, so the file has the rows ten times.
    awk 'NR == 1 { print; next } { for (copy = 0; copy < 10; copy++) print }' tables/first.csv >"$scratch/long.csv"
    run -i "$scratch/long.csv" "${flags[@]}" "${method[@]}" --state "$scratch/$name" -o "$scratch/fit.json"
    cp "$scratch/$name"/*.entry "state/$name.entry"
done <scans.txt
