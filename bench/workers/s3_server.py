"""s3_server.py IP EXECUTABLE: serves JAX's file for the executable, until a line comes.

It prints the server's URL. The bench itself cannot reach into a host, so the upload happens here.
"""

import contextlib
import sys
from pathlib import Path

from bench import jax_files
from bucket.s3 import BUCKET, S3Server
from harness import Cluster

ip, executable = sys.argv[1], Path(sys.argv[2])


class OpenToOtherHosts(S3Server):
    def _command(self, home: Cluster) -> list[str]:
        return [*super()._command(home), "-s3.ip.bind=0.0.0.0"]


with Cluster() as home, contextlib.closing(OpenToOtherHosts(home)) as server:
    server.client.put_object(
        Bucket=BUCKET, Key="step", Body=jax_files.pack(executable.read_bytes())
    )
    print(f"http://{ip}:{server.port}")
    input()
