"""Logs numbered records with OpenTelemetry's SDK. Its OTEL_* variables say where and how."""

import sys

from opentelemetry.exporter.otlp.proto.grpc import log_exporter as over_grpc
from opentelemetry.exporter.otlp.proto.http import log_exporter as over_http
from opentelemetry.logs import SeverityNumber
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor

transport, count = sys.argv[1:]
exporter = {"grpc": over_grpc, "http": over_http}[transport].OTLPLogExporter()
provider = LoggerProvider()
provider.add_log_record_processor(BatchLogRecordProcessor(exporter))
logger = provider.get_logger("checkout")
for number in range(int(count)):
    logger.emit(
        timestamp=1_772_704_800_123_456_789,
        severity_number=SeverityNumber.ERROR,
        body={"order": 2**53 + number, "items": ["café", 0.1]},
        attributes={"paid": True},
    )
provider.shutdown()
