"""Posts alerts to a URL. No run waits for it."""

from __future__ import annotations

import html
import json
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from urllib.error import HTTPError

from barca_serve.logs import log
from barca_views import Document

_DELAYS = (0, 0.5, 2)
_TIMEOUT = 5


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow one with an empty GET, and take its answer for a delivery."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Webhook:
    def __init__(self, url: str) -> None:
        self.url = url
        self._sender = ThreadPoolExecutor(1)  # One, so that a recovery never overtakes its failure.
        self._closing = self._has_given_up = False

    def send(self, text: str, **fields: object) -> None:
        if self.url:
            # Chat services show `text`, and would take `<!channel>` in it for a command.
            self._sender.submit(self._deliver, {**fields, "text": html.escape(text, quote=False)})

    def _deliver(self, message: Document) -> None:
        body, headers = json.dumps(message).encode(), {"Content-Type": "application/json"}
        why, remedy = "the server is stopping", "Check the webhook's URL, and that it is up."
        for delay in () if self._has_given_up else _DELAYS:
            time.sleep(delay)
            try:
                request = urllib.request.Request(self.url, body, headers)
                urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT).close()
                return
            except (OSError, HTTPException, ValueError) as error:
                if isinstance(error, HTTPError) and 300 <= error.code < 400:
                    why = f"the URL redirects (HTTP {error.code})"
                    remedy = "Set the webhook to the address that it redirects to."
                    break
                # The URL is a secret, and only these errors are sure not to quote it.
                why = str(error) if isinstance(error, OSError) else type(error).__name__
            if self._closing:  # The messages that wait behind this one would each take as long.
                self._has_given_up = True
                break
        log.warning("webhook not delivered", error=why, alert=message["text"], remediation=remedy)

    def close(self) -> None:
        self._closing = True
        self._sender.shutdown()
