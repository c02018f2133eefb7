"""Ctrl-C in the phases of a fit that cannot look for it."""

import signal
import subprocess
import sys

import pytest

# The spectrum of so many features takes far longer than the pass. Only the fit holds its copy of the rows.
PROGRAM = """
import gc, signal, sys, threading
import numpy as np, pyarrow as pa, pyarrow.parquet as pq
from ridge_stream import Ridge

signal.signal(signal.SIGINT, signal.default_int_handler)
rng = np.random.default_rng(0)
x, y = rng.normal(size=(300, 2500)), rng.normal(size=300)
pq.write_table(pa.table({"x": list(x), "y": y}), "t.parquet")
def fit(**more):
    ridge = Ridge(solver="closed-form", threads=1, **more)
    return ridge.set_params(state="state").fit("t.parquet") if sys.argv[1] == "state" else ridge.fit(x.copy(), y)
threading.Timer(float(sys.argv[2]), signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
try:
    fit()
except KeyboardInterrupt:
    print("interrupted")
gc.collect()
centred = x - x.mean(axis=0)
expected = centred.T @ np.linalg.solve(centred @ centred.T + 50 * np.eye(300), y - y.mean())
print(np.allclose(fit(alpha=50.0, standardize=False).coef_, expected))
threading.Timer(float(sys.argv[2]), signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
fit()
"""


@pytest.mark.parametrize("rows", ["array", "state"])
@pytest.mark.parametrize("delay", [0.02, 0.25])
def test_a_fit_follows_one_that_was_interrupted_and_the_last_ends_the_program(rows, delay):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, rows, str(delay)], capture_output=True, text=True, timeout=200
    )
    assert done.stdout.split() == ["interrupted", "True"], done.stderr
    assert done.returncode == -signal.SIGINT and done.stderr.strip().endswith("KeyboardInterrupt")
