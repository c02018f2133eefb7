#!/bin/bash
# Writes this folder's subfolders with the binary of release 0.1.0 (commit a61b16c), which stores version 1.
# Usage: write.sh BINARY
set -euo pipefail
binary=$(realpath "$1")
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
rm -rf tables models moments state
mkdir tables models moments state

run() { "$binary" "$@" --quiet >/dev/null; }

# table SEED FIRST_ROW ROWS CITIES: a seeded table. An empty cell is a missing value, and so is `?` in `spelt`.
table() {
    awk -v seed="$1" -v first="$2" -v rows="$3" -v cities="$4" '
    function uniform() { seed = seed * 16807 % 2147483647; return seed / 2147483647 }
    function sometimes(text, missing) { return uniform() < 0.12 ? missing : text }
    BEGIN {
        count = split(cities, city, ",")
        split("new,used,rented", kind, ",")
        print "day,a,b,c,spelt,city,kind,code,w,y,y2"
        for (row = first; row < first + rows; row++) {
            a = 4 * uniform() - 2; b = 50 + 20 * uniform() + 3 * a; c = uniform(); spelt = 9 * uniform()
            i = 1 + int(count * uniform()); k = 1 + int(3 * uniform()); code = 10 + int(4 * uniform())
            y = 3 + 2 * a - 0.2 * b + a * c + 0.3 * spelt + length(city[i]) - k + 0.5 * code + 0.02 * row + 2 * uniform()
            printf "2024-%02d-%02d,", 1 + int(row / 28), 1 + row % 28
            printf "%s,", sometimes(sprintf("%.3f", a), "")
            printf "%s,%.3f,", sometimes(sprintf("%.2f", b), ""), c
            printf "%s,", sometimes(sprintf("%.2f", spelt), "?")
            printf "%s,", sometimes(city[i], "")
            printf "%s,%d,", sometimes(kind[k], ""), code
            printf "%.2f,", 0.2 + 2 * uniform()
            printf "%.3f,%.3f\n", y, k - a + uniform()
        }
    }'
}
table 20240101 0 80 Oslo,Paris,Nairobi >tables/first.csv
table 19991231 80 80 Quito,Paris,Oslo >tables/second.csv
table 31415926 160 12 Oslo,Lima,Quito >tables/new.csv
echo '2024-07-10,,,0.5,?,Lima,stolen,99,1,0,0' >>tables/new.csv
printf '%s\n' '1.5 1:2 5:1' '0.2 2:1.5' '2 1:1 2:2' '3.1 3:1 5:2' '-1 2:3 3:0.5' '0.7 1:1 7:4' >tables/train.svm
printf '%s\n' '0 1:1 3:2' '0 2:1 4:1 9:5' '0 7:1' >tables/new.svm

# model NAME FLAGS...: a model of both halves, and its predictions for the new rows.
model() {
    local name=$1 interval=()
    shift
    [[ $* == *--posterior* ]] && interval=(--interval 0.9)
    run -i tables/first.csv tables/second.csv -o "models/$name.json" "$@"
    run predict -m "models/$name.json" -i tables/new.csv -o "models/$name.csv" "${interval[@]}"
}
model levels -t y --features a,b,city,kind --weight w -l 2
model codes -t y --features a,code,city --categorical code --hash city=4 -l 2
model powers -t y --features a,c --degree 2 --interactions -l 2
model posterior -t y --features a,b,city,kind --weight w --posterior -l 2
model targets -t y,y2 --features a,kind --posterior -l 2
model time -t y --features a,day -l 2
run -i tables/train.svm -l 0.5 -o models/svmlight.json
run predict -m models/svmlight.json -i tables/new.svm -o models/svmlight.csv

# coefficients FILE FLAGS...: a fit's coefficients, as a table.
coefficients() {
    local file=$1
    shift
    run "$@" -o "$scratch/fit.json"
    "$binary" export -m "$scratch/fit.json" --format csv -o - >"$file"
}
# For each line of scans.txt: the first half's moments and state entry, and fits of those moments and of both halves.
while read -r name flags; do
    read -ra flags <<<"-t y $flags"
    run scan -i tables/first.csv -o "moments/$name.moments" "${flags[@]}"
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
