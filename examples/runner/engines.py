"""DuckDB and Spark behind one face, so that both run the same SQL."""

import glob
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from . import Failure
from .example import Table


@dataclass(frozen=True)
class Result:
    columns: dict[str, str]
    """Each name, with the engine's SQL type in capitals."""
    rows: list[tuple[Any, ...]]


class Engine(Protocol):
    name: str

    def attach(self, table: Table, location: str) -> None:
        """Makes a file, or a folder of partitions, a table. Nothing is copied."""

    def query(self, sql: str) -> Result: ...


class DuckDB:
    def __init__(self, scratch: Path) -> None:
        import duckdb

        self.name = f"DuckDB {duckdb.__version__}"
        self.error = duckdb.Error
        self.connection = duckdb.connect(config={"temp_directory": str(scratch)})

    def attach(self, table: Table, location: str) -> None:
        # One level for each partition, which leaves out _staging. [!_] leaves out _SUCCESS.
        levels = "".join(f"/{name}=*" for name in table.partitions)
        files = glob.escape(location) + (levels and f"{levels}/[!_]*")
        if not glob.glob(files):
            types = (table.columns | table.partitions).items()
            nulls = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in types)
            self.query(f"CREATE VIEW {table.name} AS SELECT {nulls} LIMIT 0")
            return
        options = {
            "csv": f"columns = {table.columns}, header = false, auto_detect = false, "
            "quote = '\"', escape = '\"', ",
            "json": f"columns = {table.columns}, format = 'newline_delimited', ",
            "parquet": "",
        }[table.format]
        options += f"hive_types = {table.partitions}" if levels else "hive_partitioning = false"
        quoted = files.replace("'", "''")
        self.query(f"CREATE VIEW {table.name} AS FROM read_{table.format}('{quoted}', {options})")

    def query(self, sql: str) -> Result:
        try:
            cursor = self.connection.execute(sql)
            columns = {column[0]: str(column[1]) for column in cursor.description}
            return Result(columns, cursor.fetchall())
        except self.error as error:
            raise Failure(f"DuckDB: {error}") from error


class Spark:
    """A session in this process, on loopback."""

    def __init__(self, scratch: Path, metastore: str) -> None:
        from py4j.protocol import Py4JError
        from pyspark.errors import PySparkException
        from pyspark.sql import SparkSession

        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        settings: dict[str, Any] = {
            "spark.master": "local[*]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "ERROR",
            "spark.sql.session.timeZone": "UTC",
            "spark.sql.shuffle.partitions": os.cpu_count(),
            "spark.sql.warehouse.dir": str(scratch),
            # Listing more folders than this takes a job with a task for each.
            "spark.sql.sources.parallelPartitionDiscovery.threshold": 10_000,
        }
        if metastore:
            settings["spark.sql.catalogImplementation"] = "hive"
            settings["spark.hadoop.hive.metastore.uris"] = metastore
        self.errors = (PySparkException, Py4JError)
        try:
            self.session = SparkSession.builder.config(map=settings).getOrCreate().newSession()
        except self.errors as error:
            raise Failure(f"Spark did not start; it needs Java 17 or later: {error}") from error
        self.name = f"Spark {self.session.version}"

    def attach(self, table: Table, location: str) -> None:
        def declare(columns: dict[str, str]) -> str:
            return ", ".join(f"`{name}` {kind}" for name, kind in columns.items())

        # A bare path would mean the default file system, which may be HDFS.
        url = location if "://" in location else f"file://{location}"
        quoted = url.replace("\\", "\\\\").replace("'", "\\'")
        files = (
            f"{table.name} ({declare(table.columns)}) USING {table.format} "
            f"OPTIONS (mode 'FAILFAST', escape '\"', path '{quoted}')"
        )
        if not table.partitions:
            # A list must replace no table of a real metastore.
            self.query(f"CREATE OR REPLACE TEMPORARY VIEW {files}")
            return
        self.query(f"DROP TABLE IF EXISTS {table.name}")
        self.query(f"CREATE EXTERNAL TABLE {files} PARTITIONED BY ({declare(table.partitions)})")
        self.query(f"MSCK REPAIR TABLE {table.name}")

    def query(self, sql: str) -> Result:
        try:
            frame = self.session.sql(sql)
            columns = {name: kind.upper() for name, kind in frame.dtypes}
            return Result(columns, [tuple(row) for row in frame.collect()])
        except self.errors as error:
            raise Failure(f"Spark: {error}") from error
