"""Usage: read.py files|polars FOLDER | duckdb|spark STATEMENT... | iceberg URL CODE

Prints a line of JSON for each reader: its name, and the rows of the folder or the last query.
"""

import json
import os
import sys
import sysconfig
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Any


def plain(value: Any) -> Any:
    """The same for every reader."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, bytes | bytearray):
        return value.hex()
    if isinstance(value, datetime):
        time = value.astimezone(UTC) if value.tzinfo else value
        return time.strftime("%Y-%m-%d %H:%M:%S.%f")
    return value if isinstance(value, str | int | float | None) else str(value)


def show(reader: str, rows: list[dict[str, Any]]) -> None:
    print(json.dumps([reader, plain(sorted(rows, key=lambda row: row["id"]))]))


def from_arrow(value: Any) -> Any:
    import pyarrow

    if not value.is_valid:
        return None
    if isinstance(value, pyarrow.MapScalar):
        return {entry[0].as_py(): from_arrow(entry[1]) for entry in value.values}
    if isinstance(value, pyarrow.ListScalar | pyarrow.LargeListScalar):
        return [from_arrow(item) for item in value.values]
    if isinstance(value, pyarrow.StructScalar):
        return {key: from_arrow(item) for key, item in value.items()}
    return value.as_py()


def arrow_rows(table: Any) -> list[dict[str, Any]]:
    table.validate(full=True)
    return [
        {name: from_arrow(table[name][row]) for name in table.column_names}
        for row in range(len(table))
    ]


def with_files(folder: str) -> None:
    import polars
    import pyarrow.parquet

    paths = [str(path) for path in Path(folder).glob("[!_]*/**/*.parquet")]
    show("pyarrow", arrow_rows(pyarrow.parquet.read_table(paths, partitioning=None)))
    show("polars", arrow_rows(polars.scan_parquet(paths).collect().to_arrow()))


def with_polars(folder: str) -> None:
    """Reads files whose schemas differ, as the manual says to."""
    import polars

    paths = Path(folder).glob("[!_]*/**/*.parquet")
    files = [polars.scan_parquet(path, hive_partitioning=True) for path in paths]
    show("polars", arrow_rows(polars.concat(files, how="diagonal_relaxed").collect().to_arrow()))


def with_duckdb(*statements: str) -> None:
    import duckdb
    import pyarrow

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for statement in statements[:-1]:
        connection.execute(statement)
    show("duckdb", arrow_rows(pyarrow.table(connection.sql(statements[-1]))))


def with_spark(*statements: str) -> None:
    from pyspark.sql import SparkSession

    os.environ.update(TZ="UTC", SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        settings: dict[str, Any] = {
            "spark.ui.enabled": "false",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.shuffle.partitions": "1",
        }
        if url := os.environ.get("ICEBERG_URL"):
            jars = os.environ["SPOOLWAY_JARS"]
            settings |= {
                "spark.driver.extraClassPath": f"{jars}/spark-iceberg/*",
                "spark.sql.extensions": (
                    "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"
                ),
                "spark.sql.catalog.r": "org.apache.iceberg.spark.SparkCatalog",
                "spark.sql.catalog.r.type": "rest",
                "spark.sql.catalog.r.uri": url,
                "spark.sql.catalog.r.cache-enabled": "false",
            }
        spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
        results = [spark.sql(statement).collect() for statement in statements]
        show("spark", [row.asDict(recursive=True) for row in results[-1]])
        spark.stop()


def with_iceberg(url: str, code: str) -> None:
    """Runs code that has pyiceberg's `catalog`, and can `scan` or `query` the table shop.t."""
    from pyiceberg.catalog import load_catalog

    store = json.loads(os.environ.get("ICEBERG_STORE", "{}"))
    catalog = load_catalog("r", type="rest", uri=url, **store)

    def scan(*row_filter: Any) -> None:
        show("pyiceberg", arrow_rows(catalog.load_table("shop.t").scan(*row_filter).to_arrow()))

    def query(sql: str) -> None:
        packages = Path(sysconfig.get_path("purelib"))
        with tempfile.TemporaryDirectory() as folder:
            setup = [f"SET extension_directory = '{folder}'"]
            for name in ["avro", "httpfs", "iceberg"]:
                path = next(packages.glob(f"duckdb_extension_{name}/**/*.duckdb_extension"))
                setup.append(f"INSTALL '{path}'; LOAD {name}")
            attach = f"ATTACH '' AS r (TYPE iceberg, ENDPOINT '{url}', AUTHORIZATION_TYPE 'none')"
            with_duckdb(*setup, attach, sql)

    names = {"catalog": catalog, "scan": scan, "query": query, "show": show}
    exec(code, names)  # noqa: S102 - it is the test's own


globals()[f"with_{sys.argv[1]}"](*sys.argv[2:])
