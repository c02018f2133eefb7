# Writes the tables of version 1. It is a part of ../write.sh.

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
