"""Drives headless Chromium by the DevTools protocol, over a pair of pipes."""

import base64
import fcntl
import itertools
import json
import os
import select
import subprocess
from pathlib import Path

from support import HANG_SECONDS

COMMAND = [
    "chromium",
    "--headless",
    "--remote-debugging-pipe",
    # Its sandbox cannot start as root, and it only opens pages that the tests wrote.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "Home": 36}
KEY_CODES |= {"ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}


class Browser:
    """One tab. `events` holds what Chromium has reported since the page was opened."""

    def __init__(self, profile):
        commands, self._commands = os.pipe()
        self._replies, replies = os.pipe()
        # Chromium expects them as 3 and 4, so they are first moved out of that range.
        theirs = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 10) for end in (commands, replies)]
        shell = ["bash", "-c", 'exec "$@" 3<&{} 4>&{}'.format(*theirs), "-"]
        self._process = subprocess.Popen(
            [*shell, *COMMAND, f"--user-data-dir={profile}", "about:blank"],
            pass_fds=theirs,
            stderr=subprocess.DEVNULL,
        )
        for end in (commands, replies, *theirs):
            os.close(end)
        self._numbers = itertools.count(1)
        self._unread = b""
        self._session = {}
        self.events = []

        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **tab, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def close(self):
        os.close(self._commands)
        self._process.wait(HANG_SECONDS)
        os.close(self._replies)

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._replies], [], [], HANG_SECONDS)[0], "Chromium hangs"
            piece = os.read(self._replies, 1 << 20)
            assert piece, "Chromium is missing, or has stopped"
            self._unread += piece
        message, self._unread = self._unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        number = next(self._numbers)
        message = {"id": number, "method": method, "params": params, **self._session}
        os.write(self._commands, json.dumps(message).encode() + b"\0")
        while (reply := self._receive()).get("id") != number:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def reported(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path, width=1280, height=800, scheme="light"):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)
        self.events.clear()
        self.call("Page.navigate", url=Path(path).as_uri())
        while not self.reported("Page.loadEventFired"):
            self._receive()
        self.settle()

    def evaluate(self, code):
        reply = self.call(
            "Runtime.evaluate", expression=code, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def settle(self):
        """Waits for what the page does on a scroll or a resize."""
        self.evaluate("new Promise(r => requestAnimationFrame(() => requestAnimationFrame(r)))")

    def texts(self, selector):
        found = f"document.querySelectorAll({json.dumps(selector)})"
        return self.evaluate(f"[...{found}].map(e => e.textContent)")

    def click(self, selector):
        """With the mouse, so an element that another covers is missed."""
        target = f"document.querySelector({json.dumps(selector)})"
        self.evaluate(f"{target}.scrollIntoView({{block: 'nearest', inline: 'nearest'}})")
        self.settle()
        frame = self.evaluate(f"{target}.getBoundingClientRect().toJSON()")
        x, y = frame["x"] + frame["width"] / 2, frame["y"] + frame["height"] / 2
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def press(self, *keys):
        for key in keys:
            text = "\r" if key == "Enter" else key if len(key) == 1 else ""
            event = {"key": key, "windowsVirtualKeyCode": KEY_CODES.get(key, 0)}
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
            self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def type(self, text):
        self.call("Input.insertText", text=text)

    def screenshot(self, path):
        Path(path).write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def complaints(self):
        """Errors, console messages, dialogs, and requests for anything but the page."""
        kinds = "Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded"
        requests = [sent["request"]["url"] for sent in self.reported("Network.requestWillBeSent")]
        return [
            *(found for kind in kinds for found in self.reported(kind)),
            *self.reported("Page.javascriptDialogOpening"),
            *(url for url in requests[1:] if not url.startswith("data:")),
        ]
