"""ClickHouse's own engine behind the part of its HTTP interface that the sink uses.

Usage: clickhouse_server.py PORT FOLDER. The user "default" has no password, and "ann" has "s3cret".
A POST to /fault sets what happens to the inserts that follow, and returns how many have met it.
"""

import base64
import gzip
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from chdb import session

FOLDER = Path(sys.argv[2])
ENGINE = session.Session(str(FOLDER / "data"))
LOGINS = {None, "Basic " + base64.b64encode(b"ann:s3cret").decode()}
NOT_SETTINGS = {"query", "query_id", "wait_end_of_query"}
LOCK = threading.Lock()
RUNNING: dict[str, object] = {}


class Faults:
    """The names are: lose_replies, lose_reply_then_stop, hold_then_stop, stopped and nonsense."""

    name = ""
    count = 0
    held: tuple[str, bytes, dict[str, str]] | None = None


def run(query: str, data: bytes, settings: dict[str, str]) -> bytes:
    clause = ", ".join(f"{k} = '{v}'" for k, v in settings.items() if k not in NOT_SETTINGS)
    clause = f" SETTINGS {clause}" if clause else ""
    statement, _, data_format = query.rpartition(" FORMAT ")
    if not statement:
        return bytes(ENGINE.query(query, "TabSeparatedRaw").bytes())
    if statement.startswith("INSERT"):
        body = FOLDER / "body"
        body.write_bytes(data)
        ENGINE.query(f"{statement} FROM INFILE '{body}'{clause} FORMAT {data_format}")
        return b""
    return bytes(ENGINE.query(statement + clause, data_format).bytes())


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def reply(self, status: int, body: bytes, code: str | None = None) -> None:
        self.send_response(status)
        if code:
            self.send_header("X-ClickHouse-Exception-Code", code)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        self.reply(200, b"Ok.\n")

    def do_POST(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            return
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        query_id = dict(parse_qsl(urlsplit(self.path).query)).get("query_id", str(id(self)))
        if RUNNING.setdefault(query_id, self) is not self:
            self.reply(500, b"Code: 216. DB::Exception: The query is already running", "216")
            return
        with LOCK:
            try:
                # Whatever comes with this id from now on waits for the lock, and so runs later.
                del RUNNING[query_id]
                self.serve(body)
            except RuntimeError as error:
                code = re.search(r"Code: (\d+)", str(error))
                self.reply(500, str(error).encode(), code[1] if code else "0")

    def serve(self, body: bytes) -> None:
        url = urlsplit(self.path)
        if url.path == "/fault":
            self.set_fault(body.decode())
        elif url.path == "/test":
            self.reply(200, run(body.decode(), b"", {}))
        elif Faults.name == "stopped":
            self.close_connection = True
        elif Faults.name == "nonsense":
            self.reply(200, b"<html>Welcome</html>")
        elif self.headers.get("Authorization") not in LOGINS:
            self.reply(403, b"Code: 516. DB::Exception: Authentication failed", "516")
        else:
            self.serve_sink(dict(parse_qsl(url.query)), body)

    def set_fault(self, name: str) -> None:
        if name == "release" and Faults.held:
            run(*Faults.held)
        elif name != "count":
            Faults.name = name
        self.reply(200, str(Faults.count).encode())

    def serve_sink(self, settings: dict[str, str], body: bytes) -> None:
        query = settings.get("query")
        if query is None:
            line, _, body = body.partition(b"\n")
            query = line.decode()
        is_hit = query.endswith("FORMAT Native") and Faults.name != ""
        if is_hit and Faults.name == "hold_then_stop":
            Faults.held = (query, body, settings)
            answer = b""
        else:
            answer = run(query, body, settings)
        Faults.count += is_hit
        if is_hit and Faults.name.endswith("_then_stop"):
            Faults.name = "stopped"
        if is_hit and (Faults.name == "stopped" or Faults.count % 3 == 0):
            self.close_connection = True
        else:
            self.reply(200, answer)


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
