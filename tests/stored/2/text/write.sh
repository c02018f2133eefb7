#!/bin/bash
# Writes these files with the release that stored version 2: ./write.sh BINARY
# "one" has each value in one form, which is not today's. "both" has it in today's form too.
set -euo pipefail
cd "$(dirname "$0")"
rows() { for y in 1 2 4; do printf '%b\n' "$1,$(($2 + y))"; done; }
old='Ma\xcc\x81laga,2024-01-01 00:00:00,to\xcc\x82\xcc\x81t don\xe2\x80\x99t can`t'
new="M\xc3\xa1laga,2024-01-01,t\xe1\xbb\x91t don't can't"
{ echo town,day,note,y; rows "$old" 10; rows 'Oslo,2024-01-02 09:30:00,bad' 0; } > one.csv
{ cat one.csv; rows "$new" 30; } > both.csv
for table in one both; do
    while read -r name options; do
        "$1" scan -i $table.csv -t y ${options% --min*} -o $table-$name.moments
        "$1" -i $table.csv -t y $options -l 1 -o $table-$name.json
        "$1" predict -i $table.csv -m $table-$name.json -o $table-$name.csv
    done <<'END'
levels --formula C(day)+town+town:C(day)
hashed --features town --hash town=1000
words --formula words(note)
groups --features day --categorical day --by town --min-group-rows 2
END
done
