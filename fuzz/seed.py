"""Writes small, whole files of each format to `corpus/`, for the fuzzer to start from.

python seed.py BINARY
"""

import itertools
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

CORPUS = Path(__file__).with_name("corpus")
CSV = [
    "x,g,t,y\n1,a,2024-01-02,3\n2.5,b,2024-01-03,5\n,a,2024-01-04,7\n-9,NA,2024-01-05,8\n",
    'Title\n\nx;g;t;y\n1,5;"a;b";13/01/2024;3\n2;1.0;02/01/2024;1.200,5\n4;TRUE;03/01/2024;$4\n',
    '# note\n# x,g,t,y\n1,"12\\" pan",20240301,2\n2,b,20240302,4\n3,c,20240303,6\n',
    "g,x,y\r\na,1,3\r\nb,2,5\r\nc,3,7\r\nTotal,6,15\r\n",
    '"x" "y"\n"1" 1 3\n"2" 2 5\n',
]
SCANS = ["", "--precise", "--folds 2", "--degree 2 --interactions --hash g=3", "--time-column t --half-life 1d"]


def save(target: str, name: object, contents: bytes) -> Path:
    path = CORPUS / target / str(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents)
    return path


def parquet_files() -> list[bytes]:
    rows = range(24)
    table = pa.table(
        {
            "a": pa.array([None if k % 5 == 0 else k % 3 for k in rows], pa.int32()),
            "b": pa.array([k / 3 for k in rows], pa.float32()),
            "g": [None if k == 2 else "abc"[k % 3] for k in rows],
            "e": [[k, 1.0] for k in rows],
            "y": [float(k % 7) for k in rows],
        }
    )
    files = []
    for columns, codec, version, dictionary in itertools.product(
        ["ay", "by", "gey"], ["none", "snappy"], ["1.0", "2.0"], [True, False]
    ):
        sink = pa.BufferOutputStream()
        options = {"compression": codec, "data_page_version": version, "use_dictionary": dictionary}
        pq.write_table(table.select(list(columns)), sink, store_schema=False, write_statistics=False, **options)
        files.append(sink.getvalue().to_pybytes())
    return files


if __name__ == "__main__":
    for number, (choices, text) in enumerate(itertools.product(range(8), CSV)):
        save("csv", number, bytes([choices]) + text.encode())
    for number, contents in enumerate(parquet_files()):
        save("parquet", number, contents)
    save("svmlight", 0, b"1 1:2 5:1\n0 qid:3 2:1.5e-1\n2 1:1 2:2 # note\n")
    save("snappy", 0, bytes(range(100)))
    for number, options in enumerate(SCANS):
        scan = [sys.argv[1], "scan", "--quiet", "--input", "-", "--output", "-", *options.split()]
        save("moments", number, subprocess.run(scan, input=CSV[0].encode(), capture_output=True, check=True).stdout)
