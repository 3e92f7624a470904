"""Drives Debian's Firefox over Marionette, since Playwright can only drive its own build."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager

from harness import eventually

# Nothing that it would do on the network by itself.
OFF = """
    app.normandy.enabled app.shield.optoutstudies.enabled app.update.auto
    browser.newtabpage.enabled browser.region.update.enabled browser.search.update
    browser.safebrowsing.blockedURIs.enabled browser.safebrowsing.downloads.enabled
    browser.safebrowsing.malware.enabled browser.safebrowsing.phishing.enabled
    browser.topsites.contile.enabled datareporting.healthreport.uploadEnabled
    datareporting.policy.dataSubmissionEnabled datareporting.usage.uploadEnabled
    dom.push.connection.enabled extensions.blocklist.enabled extensions.getAddons.cache.enabled
    extensions.systemAddon.update.enabled extensions.update.enabled media.gmp-manager.updateEnabled
    network.captive-portal-service.enabled network.connectivity-service.enabled
    network.prefetch-next network.proxy.allow_bypass network.proxy.failover_direct
    toolkit.telemetry.enabled toolkit.telemetry.unified dom.ipc.processPrelaunch.enabled
"""
PREFERENCES = {
    **dict.fromkeys(OFF.split(), False),
    "app.update.disabledForTesting": True,
    "browser.region.network.url": "",
    "browser.startup.page": 0,
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.server": "",
    "marionette.port": 0,
}


class Gone(Exception):
    pass


class Firefox:
    def __init__(self, connection):
        self._stream = connection.makefile("rwb")
        self._receive()  # Its greeting.
        self.call("NewSession", timeouts={"implicit": 30_000})

    def _receive(self):
        length = b""
        while (byte := self._stream.read(1)) not in (b":", b""):
            length += byte
        return json.loads(self._stream.read(int(length)))

    def call(self, command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message)), self._stream.flush()
        _, _, error, result = self._receive()
        if error and error["error"] in (
            "no such window",
            "no such frame",
            "stale element reference",
        ):
            raise Gone(error)
        assert not error, error
        return result and result.get("value")

    def find(self, selector):
        [id] = self.call("FindElement", using="css selector", value=selector).values()
        return id

    def click(self, selector):
        self.call("ElementClick", id=self.find(selector))

    def text(self, selector):
        script = "return document.querySelector(arguments[0])?.textContent"
        return self.call("ExecuteScript", script=script, args=[selector]) or ""

    def text_in_frame(self, selector):
        """None if the frame has gone meanwhile, as it does when the page is drawn again."""
        try:
            self.call("SwitchToFrame", element=self.find("iframe"))
            return self.text(selector)
        except Gone:
            return None
        finally:
            self.call("SwitchToFrame", id=None)

    def wait_for(self, selector, text):
        eventually(lambda: text in self.text(selector))


@contextmanager
def firefox(program, profile):
    """Whatever is not for loopback goes to a proxy of our own, which answers nothing."""
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        preferences = {**PREFERENCES, "network.proxy.type": 1}
        for scheme in "http", "ssl":
            name = f"network.proxy.{scheme}"
            preferences[name], preferences[f"{name}_port"] = proxy.getsockname()
        lines = [f"user_pref({json.dumps(n)}, {json.dumps(v)});" for n, v in preferences.items()]
        (profile / "user.js").write_text("\n".join(lines))
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(profile),
            "MOZ_CRASHREPORTER_DISABLE": "1",
            "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1",  # It also lets remote settings be turned off.
        }
        command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
        with subprocess.Popen(command, env=env) as process:
            try:
                file = profile / "MarionetteActivePort"
                port = eventually(lambda: file.exists() and file.read_text(), seconds=120)
                with socket.create_connection(("127.0.0.1", int(port)), timeout=120) as connection:
                    yield Firefox(connection)
            finally:
                process.terminate()
