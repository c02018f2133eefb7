"""Times ridge_stream.spark beside MLlib in one local session: ridge on tall.parquet, and logistic on risk.parquet.

python compare_spark.py DATA_DIR [tall|risk ...]
"""

import os
import sys
from pathlib import Path

from compare import warm
from measure import best
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.regression import LinearRegression
from pyspark.sql import SparkSession
from ridge_stream.spark import fit
from workloads import ensure

ALPHA = 100


def race(session: SparkSession, path: Path, loss: str) -> dict[str, float]:
    frame = session.read.parquet(str(path))
    assembled = VectorAssembler(inputCols=frame.columns[:-1], outputCol="features").transform(frame)
    peer: LinearRegression | LogisticRegression
    if loss == "squared":
        peer = LinearRegression(labelCol="y", regParam=1e-4, solver="normal")
    else:
        peer = LogisticRegression(labelCol="y", regParam=ALPHA / frame.count())
    jobs = {
        "mllib": lambda: peer.fit(assembled),
        "dataframe": lambda: fit(frame, target="y", alpha=ALPHA, loss=loss),
        "paths": lambda: fit(path, target="y", alpha=ALPHA, loss=loss),
    }
    return best(jobs, 2, before=lambda: warm(path))


if __name__ == "__main__":
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    builder = SparkSession.builder.master("local[*]").config("spark.driver.memory", "8g")
    spark = builder.config("spark.ui.showConsoleProgress", False).getOrCreate()
    losses = {"tall": "squared", "risk": "logistic"}
    for workload in sys.argv[2:] or losses:
        times = race(spark, ensure(Path(sys.argv[1]), f"{workload}.parquet").absolute(), losses[workload])
        print(
            workload,
            *(f"{name} {seconds:.1f}s ({times['mllib'] / seconds:.1f}x)" for name, seconds in times.items()),
            sep="  ",
        )
