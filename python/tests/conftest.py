import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

COMMAND = Path(sys.executable).with_name("ridge-stream")


@pytest.fixture(autouse=True)
def in_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, **options):
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def command_fit(*arguments, **options):
    done = run(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(Path("ridge-model.json").read_text())


def answer(model):
    """The coefficients and then the intercept, of a model file or an estimator."""
    if isinstance(model, dict):
        return np.r_[model["targets"][0]["coefficients"], model["targets"][0]["intercept"]]
    return np.r_[model.coef_, model.intercept_]


def assert_same(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(answer(found), answer(expected), rtol=tolerance, atol=tolerance)


def mixed(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.normal(size=rows), "b": rng.normal(500, 20, rows), "k": rng.integers(0, 9, rows)})
    frame["city"] = rng.choice(np.array(["Oslo", "O'Brien", "São Paulo", None]), rows)
    frame["y"] = frame.a - 0.05 * frame.b + np.sin(frame.k) + (frame.city == "Oslo") + rng.normal(size=rows)
    frame["w"] = rng.uniform(0.5, 2, rows)
    frame.loc[rng.random(rows) < 0.1, "a"] = np.nan
    return frame
