"""Usage: hosted.py PORT CATALOG_PORT STORE_PORT

Puts the rules of hosted catalogs in front of Iceberg's own catalog. The first segment of a path
chooses the catalog to imitate: /glue, /polaris or /nonsense.
"""

import json
import sys
import time
from collections.abc import Callable
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlencode
from xml.etree import ElementTree

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

PORT, CATALOG_PORT, STORE_PORT = map(int, sys.argv[1:])
KEY = Credentials("signer", "signing-secret", "session-token-of-the-signer")
STORE_KEY = Credentials("tester", "not-a-real-password")
# The prefix is that of S3 Tables, whose escapes must be escaped again in a signature.
PREFIX = "arn%3Aaws%3As3tables%3Aeu-west-1%3A000000000000%3Abucket%2Flake"

Answer = tuple[int, Any]


def refusal(status: int, message: str) -> Answer:
    return status, {"error": {"message": message, "code": status}}


def send(port: int, method: str, path: str, body: bytes, headers: Any) -> tuple[int, bytes]:
    connection = HTTPConnection("127.0.0.1", port)
    connection.request(method, path, body, dict(headers))
    reply = connection.getresponse()
    return reply.status, reply.read()


def temporary_key() -> dict[str, str]:
    """Has MinIO issue credentials, which are said to expire in two seconds."""
    form = urlencode({"Action": "AssumeRole", "Version": "2011-06-15"}).encode()
    kind = {"Content-Type": "application/x-www-form-urlencoded"}
    request = AWSRequest("POST", f"http://127.0.0.1:{STORE_PORT}/", kind, form)
    SigV4Auth(STORE_KEY, "sts", "us-east-1").add_auth(request)
    _, text = send(STORE_PORT, "POST", "/", form, request.headers)
    reply = ElementTree.fromstring(text)
    return {
        "s3.access-key-id": reply.findtext(".//{*}AccessKeyId", ""),
        "s3.secret-access-key": reply.findtext(".//{*}SecretAccessKey", ""),
        "s3.session-token": reply.findtext(".//{*}SessionToken", ""),
        "s3.session-token-expires-at-ms": str(int(time.time() * 1000) + 2000),
    }


class Handler(BaseHTTPRequestHandler):
    body = b""
    grants = 0

    def log_message(self, *_: Any) -> None:
        pass

    def do_GET(self) -> None:
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        _, name, path = self.path.split("/", 2)
        catalogs: dict[str, Callable[[str], Answer]] = {
            "glue": self.glue,
            "polaris": self.polaris,
            "moved": self.polaris,
            "nonsense": lambda _: (200, {"status": "ok"}),
        }
        status, answer = catalogs[name](f"/{path}")
        text = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("content-length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_POST = do_GET

    def forward(self, path: str) -> Answer:
        status, text = send(CATALOG_PORT, self.command, path, self.body, {})
        return status, json.loads(text or "{}")

    def has_right_signature(self) -> bool:
        given = self.headers.get("authorization", "")
        names = given.partition("SignedHeaders=")[2].partition(",")[0].split(";")
        if not {"host", "x-amz-date", "x-amz-security-token"} <= set(names):
            return False
        headers = {name: self.headers[name] for name in names}
        request = AWSRequest(
            self.command, f"http://127.0.0.1:{PORT}{self.path}", headers, self.body
        )
        request.context["timestamp"] = headers["x-amz-date"]
        signer = SigV4Auth(KEY, "glue", "eu-west-1")
        digest = signer.payload(request)
        text = signer.string_to_sign(request, signer.canonical_request(request))
        return headers.get("x-amz-content-sha256", digest) == digest and given.endswith(
            f"Signature={signer.signature(text, request)}"
        )

    def glue(self, path: str) -> Answer:
        if not self.has_right_signature():
            token = self.headers.get("x-amz-security-token")
            return 403, {"message": f"The signature does not match. x-amz-security-token:{token}"}
        if path.startswith("/v1/config"):
            return 200, {"defaults": {"prefix": PREFIX}}
        if path.endswith("/tables") and "location" not in json.loads(self.body):
            return refusal(400, "Location information cannot be null")
        if path.endswith("/tables/locked") and self.command == "POST":
            return refusal(409, "The table is locked for maintenance")
        status, answer = self.forward(path.replace(f"/{PREFIX}/", "/"))
        # Glue gives a new database no location, and Iceberg's catalog makes one up.
        if path.endswith("/namespaces/bare"):
            answer.pop("properties", None)
        return status, answer

    def polaris(self, path: str) -> Answer:
        if self.headers.get("polaris-realm") != "shop":
            return refusal(404, "Missing or invalid realm")
        if path == "/v1/oauth/tokens":
            if parse_qs(self.body.decode())["scope"] != ["PRINCIPAL_ROLE:ALL"]:
                return 400, {"error": "invalid_scope", "error_description": "The scope is invalid"}
            return 200, {"access_token": "granted"}
        if self.headers.get("authorization") != "Bearer granted":
            return refusal(401, "Not authorized")
        if path.startswith("/v1/config"):
            return 200, {"overrides": {"uri": f"http://127.0.0.1:{PORT}/moved/"}}
        if not self.path.startswith("/moved/"):
            return refusal(410, "The catalog has moved")
        status, answer = self.forward(path)
        is_asked = self.headers.get("x-iceberg-access-delegation") == "vended-credentials"
        if is_asked and self.command == "GET" and "metadata" in answer:
            Handler.grants += 1
            key = temporary_key()
            # The store refuses this key, so a sink that goes on using it publishes nothing.
            if Handler.grants == 1:
                key["s3.session-token"] = "revoked"
            answer["config"] = {"s3.endpoint": f"http://127.0.0.1:{STORE_PORT}"}
            answer["storage-credentials"] = [
                {"prefix": answer["metadata"]["location"], "config": key}
            ]
        return status, answer


ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
