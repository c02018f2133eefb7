"""Times Vowpal Wabbit beside ridge-stream on sparse rows, and gives the objective that each reaches at lambda 100.

python compare_vw.py BINARY FILE...      svmlight files, or Parquet with a Spark vector `features` and a target `y`

Vowpal Wabbit's time includes parsing its own text format, and leaves out writing that text.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
import scipy.sparse as sp
import vowpalwabbit
from sklearn.datasets import load_svmlight_file

LAMBDA = 100.0
# Under L-BFGS its --l2 is twice our lambda. Online it runs with its defaults, and no penalty.
SETTINGS = {
    "online, 1 pass": "",
    "online, 10 passes": "--passes 10 --cache",
    "L-BFGS, 30 passes": "--l2 {whole} --bfgs --passes 30 --termination 1e-7 --cache",
}


def load(path: str) -> Any:
    if not path.endswith(".parquet"):
        return load_svmlight_file(path, zero_based=True)
    table = pq.read_table(path)
    indices, values = (table["features"].combine_chunks().field(name) for name in ("indices", "values"))
    x = sp.csr_matrix((values.values.to_numpy(), indices.values.to_numpy(), indices.offsets.to_numpy()))
    return x, table["y"].to_numpy()


def compare(binary: str, path: str, folder: Path) -> None:
    x, y = load(path)

    def show(name: str, start: float, end: float, theta: Any) -> None:
        # Each gets the best intercept for its coefficients.
        print(
            f"  {name}: {end - start:.1f}s, objective {np.var(y - x @ theta) * len(y) + LAMBDA * theta @ theta:.7g}",
            flush=True,
        )

    start = time.perf_counter()
    subprocess.check_output([binary, "-q", "-i", path, "-l", str(LAMBDA), "-o", str(folder / "model.json")])
    end, model = time.perf_counter(), json.loads((folder / "model.json").read_text())
    first = int(model["features"][0].split("[")[1][:-1])
    show("ridge-stream", start, end, np.r_[np.zeros(first), model["targets"][0]["coefficients"]][: x.shape[1]])
    with (folder / "rows.vw").open("w") as text:
        for target, row in zip(y, map(slice, x.indptr, x.indptr[1:]), strict=True):
            pairs = zip(x.indices[row].tolist(), x.data[row].tolist(), strict=True)
            print(target, "|", *(j if value == 1 else f"{j}:{value}" for j, value in pairs), file=text)
    for name, setting in SETTINGS.items():
        flags = f"-b {x.shape[1].bit_length()} {setting.format(whole=2 * LAMBDA)}"
        start = time.perf_counter()
        learner = vowpalwabbit.Workspace(f"-d {folder / 'rows.vw'} --holdout_off -k --quiet {flags}")
        show(name, start, time.perf_counter(), np.array([learner.get_weight(j) for j in range(x.shape[1])]))
        learner.finish()


if __name__ == "__main__":
    for file in sys.argv[2:]:
        print(file)
        with tempfile.TemporaryDirectory() as scratch:
            compare(sys.argv[1], file, Path(scratch))
