"""A real S3 server, SeaweedFS, on loopback and with made-up keys."""

import json
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

import outside
from harness import Cluster, free_port, wait_until

BUCKET = "programs"
ACCESS_KEY, SECRET_KEY, REGION = "test-access-key", "test-secret-key", "us-east-1"
ADMIN_KEY = "administrator"


class S3Server:
    """Serves one bucket for as long as `home`, which holds its files and its process, is open."""

    def __init__(self, home: Cluster) -> None:
        self.port = free_port()
        self._grpc_ports = {part: free_port() for part in ("master", "volume", "filer", "s3")}
        # One volume is enough, where SeaweedFS would make seven.
        home.spawn("seaweedfs", *self._command(home), env={"WEED_MASTER_VOLUME_GROWTH_COPY_1": 1})
        self.client: Any = boto3.client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{self.port}",
            aws_access_key_id=ADMIN_KEY,
            aws_secret_access_key=SECRET_KEY,
            region_name=REGION,
            config=Config(retries={"total_max_attempts": 1}, proxies={}),
        )
        self._await(self.client.create_bucket, Bucket=BUCKET)
        # It takes one write at once, and holds the next until it has been up for 15 s.
        for key in ("first", "second"):
            self._await(self.client.put_object, Bucket=BUCKET, Key=key, Body=b"probe")

    def close(self) -> None:
        """Delete the sockets for which SeaweedFS takes no path."""
        for part, port in self._grpc_ports.items():
            Path(f"/tmp/seaweedfs-{part}-grpc-{port}.sock").unlink(missing_ok=True)

    def _command(self, home: Cluster) -> list[str]:
        # The server would make any bucket that an administrator mistypes, so nodes are none.
        rights = {ACCESS_KEY: ["Read", "Write", "List"], ADMIN_KEY: ["Admin"]}
        identities = [
            {
                "name": key,
                "credentials": [{"accessKey": key, "secretKey": SECRET_KEY}],
                "actions": may,
            }
            for key, may in rights.items()
        ]
        users = home.directory / "users.json"
        users.write_text(json.dumps({"identities": identities}))
        options = {
            "ip": "127.0.0.1",
            "dir": home.directory,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 4096,
            "volume.max": 32,
            "filer.localSocket": home.directory / "filer.sock",
            "s3": "true",
            "s3.config": users,
            "s3.localSocket": home.directory / "s3.sock",
            "s3.port": self.port,
            "s3.port.iceberg": 0,
            **{f"{part}.port": free_port() for part in ("master", "volume", "filer")},
            **{f"{part}.port.grpc": port for part, port in self._grpc_ports.items()},
        }
        weed = outside.seaweedfs()
        return [str(weed), "server", *(f"-{name}={value}" for name, value in options.items())]

    @staticmethod
    def _await(call: Any, **arguments: Any) -> None:
        def succeeds() -> Any:
            try:
                return call(**arguments)
            except (BotoCoreError, ClientError):
                return None

        wait_until(succeeds, "SeaweedFS takes writes", 90)
