"""Headless Chromium on a node's status page."""

import json
import os
import shutil

from selenium import webdriver
from selenium.webdriver.common.by import By

from harness import Node

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1280,900",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]


def _installed(program: str) -> str:
    """Given no path, Selenium would download one."""
    path = shutil.which(program)
    assert path, f"{program} is missing: install Debian's chromium and chromium-driver"
    return path


class Browser(webdriver.Chrome):
    def __init__(self) -> None:
        options = webdriver.ChromeOptions()
        options.binary_location = _installed("chromium")
        options.arguments.extend(FLAGS)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        super().__init__(options, webdriver.ChromeService(_installed("chromedriver")))

    def show(self, node: Node, query: str = "paused", login: str = "") -> None:
        """By default the page does not reload under the test's feet."""
        self.get(f"http://{login}{node.http_addr}/?{query}")

    def texts(self, selector: str) -> list[str]:
        """What the reader sees in each element that a CSS selector picks."""
        script = "return [...document.querySelectorAll(arguments[0])].map(it => it.innerText ?? '')"
        return [" ".join(text.split()) for text in self.execute_script(script, selector)]

    def text(self, selector: str) -> str:
        (text,) = self.texts(selector)
        return text

    def follow(self, link: str) -> None:
        self.find_element(By.LINK_TEXT, link).click()

    def prefer(self, scheme: str) -> None:
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def complaints(self) -> list[str]:
        """What has been written to the console since the last call."""
        return [entry["message"] for entry in self.get_log("browser")]

    def requests(self) -> set[str]:
        """The addresses that pages have asked for since the last call."""
        events = (json.loads(entry["message"])["message"] for entry in self.get_log("performance"))
        sent = (event for event in events if event["method"] == "Network.requestWillBeSent")
        return {event["params"]["request"]["url"] for event in sent}
