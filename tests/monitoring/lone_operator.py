"""The operator's program with no cluster to reach, which serves its metrics all the same."""

import contextlib
import json
from http.client import HTTPConnection

from harness import BINARY, Cluster, free_address, free_port, wait_until

PROGRAM = BINARY.with_name("tpucache-operator")


class Operator:
    def __init__(self, cluster: Cluster) -> None:
        config, self._port = cluster.directory / "kubeconfig", free_port()
        nowhere = {
            "clusters": [{"name": "it", "cluster": {"server": f"http://{free_address()}"}}],
            "contexts": [{"name": "it", "context": {"cluster": "it"}}],
            "current-context": "it",
        }
        config.write_text(json.dumps(nowhere))
        flags = ["--image", "tpucache", "--namespace", "tpucache", "--http-port", self._port]
        variables = {"KUBECONFIG": config, "TPUCACHE_LOG_FORMAT": "json"}
        self.process = cluster.spawn("operator", PROGRAM, "run", *flags, env=variables)

    def metrics(self) -> str:
        return wait_until(self._scrape, "the operator listens")

    def _scrape(self) -> str | None:
        connection = HTTPConnection("127.0.0.1", self._port, timeout=5)
        with contextlib.closing(connection), contextlib.suppress(ConnectionRefusedError):
            connection.request("GET", "/metrics")
            return connection.getresponse().read().decode()
        return None
