"""DuckDB and Spark give the totals of `yk-history usage` from an export, to the last decimal."""

import sys

import duckdb
import pytest

from tests.lake.lakes import LONG_NAME, ODD_NAMES, command_usage, day, duckdb_usage, totals, window_of
from tests.support.tools import find_tool

REFUSED = [
    ((day(1.001), None), "quarter of an hour"),
    ((None, day(1.001)), "quarter of an hour"),
    ((day(4), day(3)), "reversed"),
]


def test_the_fleet_has_what_could_go_wrong(fleet):
    found = command_usage(fleet.url)
    assert {key[0] for key in found} == {"story", "pruned", "whole", LONG_NAME, *ODD_NAMES}
    with duckdb.connect() as connection:
        sizes = connection.read_parquet(f"{fleet.lake}/allocation_sizes/cluster=pruned/*/*.parquet")
        assert sizes.filter("allocation_key = 's1'").project("resource['vcore'], ended_ns IS NULL").order(
            "1"
        ).fetchall() == [
            (1500, False),
            (2500, True),
        ]


def test_duckdb(fleet):
    for name, window in fleet.windows.items():
        assert duckdb_usage(fleet.lake, *window) == command_usage(fleet.url, *window), name


@pytest.mark.parametrize(("window", "cause"), REFUSED)
def test_duckdb_refuses_what_it_cannot_know(fleet, window, cause):
    with pytest.raises(duckdb.Error, match=cause):
        duckdb_usage(fleet.lake, *window)


def test_duckdb_reads_odd_names_from_the_folders(fleet):
    with duckdb.connect() as connection:
        found = (
            connection.read_parquet(f"{fleet.lake}/clusters/*/*/*.parquet", hive_partitioning=True)
            .project("name, cluster")
            .fetchall()
        )
    assert [name for name, cluster in found if name != cluster] == [LONG_NAME]


@pytest.fixture(scope="module")
def spark(fleet, tmp_path_factory):
    find_tool("java")
    from pyspark.sql import SparkSession

    scratch = tmp_path_factory.mktemp("spark")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.session.timeZone": "Asia/Kathmandu",
        "spark.sql.warehouse.dir": str(scratch / "warehouse"),
        "spark.local.dir": str(scratch),
    }
    variables = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "localhost",
        "PYSPARK_PYTHON": sys.executable,
        "LC_ALL": "C.UTF-8",  # Java reads file names in the locale's encoding
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    for name in ("clusters", "holdings", "usage_quarters"):
        session.read.parquet(f"{fleet.lake}/{name}").createOrReplaceTempView(name)
    yield session
    session.stop()


def spark_usage(spark, lake, *window):
    return totals(spark.sql((lake / "usage.spark.sql").read_text(), args=window_of(*window)).collect())


@pytest.mark.spark
def test_spark(spark, fleet):
    for name, window in fleet.windows.items():
        assert spark_usage(spark, fleet.lake, *window) == command_usage(fleet.url, *window), name


@pytest.mark.spark
@pytest.mark.parametrize(("window", "cause"), REFUSED)
def test_spark_refuses_what_it_cannot_know(spark, fleet, window, cause):
    from py4j.protocol import Py4JJavaError
    from pyspark.errors import PySparkException

    with pytest.raises((PySparkException, Py4JJavaError), match=cause):
        spark_usage(spark, fleet.lake, *window)


@pytest.mark.spark
def test_spark_reads_every_view_and_odd_names(spark, fleet):
    with duckdb.connect() as connection:
        for folder in sorted(path.parent for path in fleet.lake.glob("[a-z]*/cluster=story")):
            expected = connection.read_parquet(f"{folder}/cluster=story/*/*.parquet").shape[0]
            assert len(spark.read.parquet(f"{folder}/cluster=story").collect()) == expected, folder.name
    found = spark.table("clusters").collect()
    assert [row["name"] for row in found if row["name"] != row["cluster"]] == [LONG_NAME]
