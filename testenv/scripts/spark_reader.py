"""Runs SQL in one Spark session."""

import json
from functools import partial

from pyspark.sql import SparkSession
from serve import Request, serve, settings


def query(spark: SparkSession, request: Request) -> bytes:
    result = spark.sql(request["sql"])
    names = [f"c{i}" for i in range(len(result.columns))]
    # Spark makes the text, since Python's dates have a smaller range.
    texts = [f"coalesce(CAST({name} AS string), 'NULL')" for name in names]
    rows = result.toDF(*names).selectExpr(*texts).collect() if names else []
    return json.dumps(rows).encode()


if __name__ == "__main__":
    serve(partial(query, SparkSession.builder.config(map=settings()).getOrCreate()))
