"""The manual's recipes for Iceberg and for a database run as they are written, and fit the rows that they ask for."""

import json
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog
from sklearn.linear_model import Ridge

PAGE = Path(__file__).parents[2] / "docs/input.md"


@pytest.fixture
def sales():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": range(5000), "area": rng.uniform(30, 150, 5000), "year": rng.integers(2023, 2026, 5000)})
    rows["town"] = rng.choice(["Bergen", "Oslo", "Tromsø"], 5000)
    rows["price"] = (rows.year - 2000) * rows.area + 900 * (rows.town == "Oslo") + rng.normal(0, 200, 5000)
    return rows


def check_recipe(library, saved, rows):
    [recipe] = [block.split("```")[0] for block in PAGE.read_text().split("```python\n") if block.startswith(library)]
    subprocess.run([sys.executable, "-c", recipe], check=True, timeout=120)
    model = json.loads(Path(saved).read_text())
    [fit] = model["targets"]
    features = pd.get_dummies(rows[["area", "town"]], prefix_sep="=", dtype=float)[model["features"]]
    # Numbers are penalised on the scale of their spread, and indicators as they are.
    scales = np.where(features.columns == "area", features.std(ddof=0), 1)
    expected = Ridge(alpha=fit["lambda"]).fit(features / scales, rows.price)
    assert model["rows"] == len(rows) and len(model["features"]) == 4
    np.testing.assert_allclose(fit["coefficients"], expected.coef_ / scales, rtol=1e-6)


def test_iceberg(sales, tmp_path, monkeypatch):
    settings = {"uri": f"sqlite:///{tmp_path}/catalog.db", "warehouse": f"file://{tmp_path}"}
    Path(".pyiceberg.yaml").write_text(
        "catalog:\n  default:\n" + "".join(f"    {k}: {v}\n" for k, v in settings.items())
    )
    monkeypatch.setenv("PYICEBERG_HOME", str(tmp_path))
    catalog = SqlCatalog("default", **settings)
    catalog.create_namespace("shop")
    rows = pa.Table.from_pandas(sales)
    table = catalog.create_table("shop.sales", rows.schema)
    table.append(rows[:3000])
    table.append(rows[3000:])
    # The file that held these rows stays in the table's folder.
    table.delete("id < 500")
    check_recipe("from pyiceberg", "iceberg-model.json", sales.query("year >= 2024 and id >= 500"))


def test_a_database_through_adbc(sales):
    with sqlite3.connect("shop.db") as connection:
        sales.to_sql("sales", connection, index=False)
    check_recipe("from adbc", "database-model.json", sales.query("year >= 2024"))
