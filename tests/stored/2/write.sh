#!/bin/bash
# Writes this folder's subfolders with the binary of release 0.2.0 (commit 69432b4), which stores version 2.
# Usage: write.sh BINARY
set -euo pipefail
binary=$(realpath "$1")
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
rm -rf tables models moments state
mkdir tables models moments state

run() { "$binary" "$@" --quiet >/dev/null; }

# The tables of version 1, with a time that has an offset, free text, and levels in two Unicode forms.
for name in first second new; do
    awk -F, 'BEGIN { split("good,bad,don\047t,very good,so so", text, ","); split("M\303\241laga,Ma\314\201laga,Vigo", port, ",") }
    NR == 1 { print $0 ",at,note,port"; next }
    { printf "%s,%sT%02d:30:00-07:00,%s %s,%s\n", $0, $1, 9 + NR % 4, text[1 + NR % 5], text[1 + NR % 3], port[1 + NR * NR % 7 % 3] }
    ' "../1/tables/$name.csv" >"tables/$name.csv"
done

# For each line of models.txt: a model of both halves, and its predictions for the new rows.
while read -r name flags; do
    read -ra flags <<<"$flags"
    shown=(--explain)
    [[ ${flags[*]} == *--posterior* ]] && shown+=(--interval 0.9)
    run -i tables/first.csv tables/second.csv -o "models/$name.json" "${flags[@]}"
    run predict -m "models/$name.json" -i tables/new.csv -o "models/$name.csv" "${shown[@]}"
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
    run scan -i tables/first.csv -o "moments/$name.moments" "${flags[@]}"
    coefficients "moments/$name.fixed.csv" -i "moments/$name.moments" -l 2
    method=(-l 2)
    if [[ ${flags[*]} == *--folds* ]]; then
        method=(-l cv --lambda-grid 0.01,0.1,0.3,1,3,10,100)
        coefficients "moments/$name.cv.csv" -i "moments/$name.moments" "${method[@]}"
    fi
    coefficients "moments/$name.whole.csv" -i tables/first.csv tables/second.csv "${flags[@]}" "${method[@]}"
    run -i tables/first.csv "${flags[@]}" "${method[@]}" --state "$scratch/$name" -o "$scratch/fit.json"
    cp "$scratch/$name"/*.entry "state/$name.entry"
done <scans.txt
