"""Where a server listens, and how much it takes on."""

from dataclasses import dataclass
from pathlib import Path

from deixis.core.errors import DeixisError

POLL_SECONDS = 1
HOLD_SECONDS = 180
"""How long a replaced version stays loaded after a job's last call to it. One call may take the client 120."""
MAX_ROWS = 4_096
METRICS_PATH = "/monitoring/prometheus/metrics"


@dataclass(frozen=True)
class ServerSettings:
    """A port of 0 means any free one, and a `rest_port` of None turns REST and metrics off."""

    host: str = "127.0.0.1"
    port: int = 8500
    rest_port: int | None = 8501
    workers: int = 2  # One request already uses every core; a second fills the gaps that it leaves.
    max_queue: int = 64
    max_request_mb: int = 192  # Room for the largest photo in base64.
    drain_seconds: int = 30
    tls_cert: Path | None = None
    tls_key: Path | None = None
    max_rows: int = MAX_ROWS

    def __post_init__(self) -> None:
        for option, value, least, most in (
            ("--port", self.port, 0, 65_535),
            ("--rest-port", self.rest_port or 0, 0, 65_535),
            ("--workers", self.workers, 1, 1_024),
            ("--max-queue", self.max_queue, 0, 10_000),
            ("--max-request-mb", self.max_request_mb, 1, 2_047),
            ("--max-rows", self.max_rows, 1, 10**9),
            ("--drain-seconds", self.drain_seconds, 0, 86_400),
        ):
            if not least <= value <= most:
                raise DeixisError(f"{option} is {value}. Give a number from {least} to {most}.")
        if self.port and self.port == self.rest_port:
            raise DeixisError(f"--port and --rest-port are both {self.port}. Give each its own.")
        if (self.tls_cert is None) != (self.tls_key is None):
            raise DeixisError("TLS needs both --tls-cert and --tls-key.")
        for file in (self.tls_cert, self.tls_key):
            if file and not (file.is_file() and b"-----BEGIN" in file.read_bytes()):
                raise DeixisError(f"{file} is not a PEM file. Name the server's certificate and its key.")

    @property
    def max_request_bytes(self) -> int:
        """`max_request_mb`, which counts MiB."""
        return self.max_request_mb * 2**20

    def address(self, port: int) -> str:
        """HOST:PORT, with an IPv6 host in brackets."""
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"

    def urls(self, port: int, rest_port: int | None) -> list[str]:
        """What to tell the user, once the ports are known."""
        grpc_url = f"{'grpcs' if self.tls_cert else 'grpc'}://{self.address(port)}"
        return [grpc_url] if rest_port is None else [grpc_url, f"http://{self.address(rest_port)}"]
