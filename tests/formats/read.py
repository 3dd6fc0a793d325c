"""Usage: read.py READER FILE...  Prints what a reader that is not ours finds in the files."""

import json
import sys


def print_json(row):
    def show(value):
        return value.hex() if isinstance(value, bytes) else str(value)

    print(json.dumps(row, default=show))


def with_pyarrow(paths):
    import pyarrow.parquet

    for path in paths:
        table = pyarrow.parquet.ParquetFile(path).read()
        table.validate(full=True)
        for row in table.to_pylist():
            print_json(row)


def with_pyarrow_stream(paths):
    import pyarrow

    for path in paths:
        sys.stdout.buffer.write(pyarrow.input_stream(path).read())


def with_fastavro(paths):
    import fastavro

    for path in paths:
        with open(path, "rb") as file:
            for record in fastavro.reader(file):
                print_json({**record, "body": record["body"].decode("latin-1")})


def with_duckdb(queries):
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET enable_progress_bar = false")
    for query in queries:
        for row in connection.execute(query).fetchall():
            print_json(row)


globals()[f"with_{sys.argv[1]}"](sys.argv[2:])
