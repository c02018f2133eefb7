"""The manual's conversions of other tools' penalties."""

import numpy as np
import pandas as pd
import pytest
from conftest import answer, command_fit


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
def test_the_conversion_of_sparks_penalty(spark, intercept, standardize):
    from pyspark.ml.feature import VectorAssembler
    from pyspark.ml.regression import LinearRegression

    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(3, 1, 50), "b": rng.normal(-1, 2, 50)})
    frame["y"] = 5 + frame.a + 2 * frame.b + rng.normal(size=50)
    frame.to_parquet("t.parquet")
    rows = VectorAssembler(inputCols=["a", "b"], outputCol="features").transform(spark.createDataFrame(frame))
    ridge = LinearRegression(labelCol="y", regParam=2, fitIntercept=intercept, standardization=standardize)
    theirs = ridge.fit(rows)

    options = ["--lambda", len(frame) * 2 / frame.y.std(ddof=0)]
    if not intercept:
        options.append("--no-intercept")
    if not (intercept and standardize):
        options.append("--no-standardize")
    if standardize and not intercept:
        for name in "ab":
            options += ["--penalty-factor", f"{name}={frame[name].var(ddof=0)}"]
    ours = command_fit("--input", "t.parquet", *options)
    np.testing.assert_allclose(answer(ours), np.r_[theirs.coefficients.toArray(), theirs.intercept], rtol=1e-9)
