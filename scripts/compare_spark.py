"""Times ridge_stream.spark beside MLlib's LinearRegression on tall.parquet, in one local Spark session.

python compare_spark.py DATA_DIR
"""

import os
import sys
from pathlib import Path

from compare import warm
from measure import best
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.regression import LinearRegression
from pyspark.sql import SparkSession
from ridge_stream.spark import fit
from workloads import ensure

if __name__ == "__main__":
    path = ensure(Path(sys.argv[1]), "tall.parquet").absolute()
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    builder = SparkSession.builder.master("local[*]").config("spark.driver.memory", "8g")
    frame = builder.config("spark.ui.showConsoleProgress", False).getOrCreate().read.parquet(str(path))
    assembled = VectorAssembler(inputCols=frame.columns[:-1], outputCol="features").transform(frame)
    jobs = {
        "mllib": lambda: LinearRegression(labelCol="y", regParam=1e-4, solver="normal").fit(assembled),
        "dataframe": lambda: fit(frame, target="y", alpha=100),
        "paths": lambda: fit(path, target="y", alpha=100),
    }
    times = best(jobs, 2, before=lambda: warm(path))
    print(*(f"{name} {seconds:.1f}s ({times['mllib'] / seconds:.1f}x)" for name, seconds in times.items()), sep="  ")
