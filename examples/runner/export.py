"""Copies result tables to MySQL or MariaDB, as Sqoop would."""

import os
from typing import Any
from urllib.parse import unquote, urlsplit

from . import Failure
from .engines import Result

INTEGERS = {"TINYINT", "SMALLINT", "INT", "INTEGER", "BIGINT", "HUGEINT"}


def parse_url(url: str) -> dict[str, Any]:
    """The arguments to connect with. No error repeats the URL, which may hold a password."""
    advice = Failure("--export takes mysql://USER[:PASSWORD]@HOST[:PORT]/DATABASE")
    try:
        parts = urlsplit(url)
        port = parts.port or 3306
    except ValueError:
        raise advice from None
    database = unquote(parts.path.strip("/"))
    if parts.scheme not in ("mysql", "mariadb") or not (parts.hostname and database) or parts.query:
        raise advice
    return {
        "host": parts.hostname,
        "port": port,
        "user": unquote(parts.username or ""),
        "password": (unquote(parts.password or "") or os.environ.get("MYSQL_PWD", "")).encode(),
        "database": database,
    }


def mysql_type(kind: str) -> str:
    if kind in INTEGERS:
        return "BIGINT"
    return kind if kind in ("DOUBLE", "DATE") or kind.startswith("DECIMAL") else "TEXT"


def export(server: dict[str, Any], prefix: str, results: dict[str, Result]) -> None:
    """Replaces the rows of each table PREFIX_NAME, all in one transaction."""
    import pymysql

    tables = {f"`{prefix}_{name}`": result for name, result in results.items()}
    try:
        with pymysql.connect(charset="utf8mb4", **server) as link, link.cursor() as cursor:
            # Creating a table commits, so all of that comes first.
            for table, result in tables.items():
                columns = ", ".join(f"`{n}` {mysql_type(t)}" for n, t in result.columns.items())
                cursor.execute(
                    f"CREATE TABLE IF NOT EXISTS {table} ({columns}) ENGINE=InnoDB CHARSET=utf8mb4"
                )
            for table, result in tables.items():
                names = ", ".join(f"`{name}`" for name in result.columns)
                marks = ", ".join("%s" for _ in result.columns)
                cursor.execute(f"DELETE FROM {table}")
                cursor.executemany(f"INSERT INTO {table} ({names}) VALUES ({marks})", result.rows)
            link.commit()
    except pymysql.MySQLError as error:
        raise Failure(f"the export to {server['host']} failed: {error}") from error
