# Writes the tables of version 2. It is a part of ../write.sh.

# The tables of version 1, with a time that has an offset, free text, and levels in two Unicode forms.
for name in first second new; do
    awk -F, 'BEGIN { split("good,bad,don\047t,very good,so so", text, ","); split("M\303\241laga,Ma\314\201laga,Vigo", port, ",") }
    NR == 1 { print $0 ",at,note,port"; next }
    { printf "%s,%sT%02d:30:00-07:00,%s %s,%s\n", $0, $1, 9 + NR % 4, text[1 + NR % 5], text[1 + NR % 3], port[1 + NR * NR % 7 % 3] }
    ' "../1/tables/$name.csv" >"tables/$name.csv"
done
