"""A real Chromium, driven over a pipe by its own debugging protocol."""

import base64
import itertools
import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from .commands import Json
from .processes import LabError

_QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")
_KEYS = {"Tab": (9, ""), "Enter": (13, "\r"), "ArrowDown": (40, ""), "ArrowUp": (38, ""), "Backspace": (8, "")}


class Browser:
    def __init__(self, commands: IO[bytes], answers: IO[bytes]) -> None:
        self._commands, self._answers = commands, answers
        self._ids, self._unread = itertools.count(1), b""
        self._session: Json = {}
        self.events: list[Json] = []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")

    def call(self, method: str, **parameters: object) -> Json:
        id_ = next(self._ids)
        self._commands.write(
            json.dumps({"id": id_, "method": method, "params": parameters, **self._session}).encode() + b"\0"
        )
        while (message := self._next()).get("id") != id_:
            pass
        if "error" in message:
            raise LabError(f"{method}: {message['error']}")
        return dict(message["result"])

    def _next(self) -> Json:
        while b"\0" not in self._unread:
            if not (more := self._answers.read(1 << 20)):
                raise LabError("Chromium has ended.")
            self._unread += more
        text, _end, self._unread = self._unread.partition(b"\0")
        message: Json = json.loads(text)
        self.events += [message] * ("method" in message)
        return message

    def open(self, page: Path, *, scripts: bool = True) -> None:
        """Open the page, and wait until it is laid out."""
        self.call("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.events.clear()
        self.call("Page.navigate", url=page.as_uri())
        while not self.seen("Page.loadEventFired"):
            self._next()
        self.value("document.body.offsetHeight")

    def back(self) -> None:
        history = self.call("Page.getNavigationHistory")
        self.events.clear()
        self.call("Page.navigateToHistoryEntry", entryId=history["entries"][history["currentIndex"] - 1]["id"])
        while not self.seen("Page.frameNavigated"):
            self._next()

    def seen(self, method: str) -> list[Json]:
        return [event["params"] for event in self.events if event["method"] == method]

    def value(self, expression: str) -> Any:
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def press(self, *keys: str) -> None:
        """Press the keys in order. Each is a key's name or one character."""
        for key in keys:
            code, text = _KEYS.get(key, (0, key))
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, text=text, windowsVirtualKeyCode=code)
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key, windowsVirtualKeyCode=code)

    def printed_pages(self) -> int:
        return base64.b64decode(self.call("Page.printToPDF", preferCSSPageSize=True)["data"]).count(b"/Type /Page\n")

    def resize(self, width: int, height: int) -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=False)

    def picture(self, path: Path, width: int, height: int) -> None:
        self.resize(width, height)
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


@contextmanager
def browser(profile: Path) -> Iterator[Browser]:
    options = ["--headless", "--no-first-run", "--remote-debugging-pipe", f"--user-data-dir={profile}"]
    options += ["--window-size=1280,800"]
    options += [*(f"--disable-{what}" for what in _QUIET), *["--no-sandbox"] * (os.geteuid() == 0)]
    command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", *options]  # it uses fds 3 and 4
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            if not (process.stdin and process.stdout):
                raise LabError("Chromium has no pipes.")
            yield Browser(process.stdin, process.stdout)
        finally:
            process.terminate()
