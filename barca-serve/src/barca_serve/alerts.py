"""What people are told without asking. Each alert goes to the server's log and to the webhook."""

from __future__ import annotations

from collections.abc import Mapping

from barca_serve.logs import log
from barca_serve.webhook import Webhook

_LONGEST_TEXT, _LONGEST_ERROR = 2000, 500


class Alerts:
    def __init__(self, url: str, env: str) -> None:
        self._webhook, self._env = Webhook(url), env

    def failing(self, scheduled: str, errors: Mapping[str, str], run_id: str | None) -> None:
        """`errors` are by id, for the nodes under this schedule that were not failing before."""
        first = next(iter(errors))
        # The names come first, since a long text is cut at its end.
        causes = "; ".join(error[:_LONGEST_ERROR] for error in errors.values())
        text = f"{scheduled} is failing at {', '.join(errors)}: {causes}"
        failed = dict(failed_node=first, error=errors[first], failed_nodes=dict(errors))
        self._send("failing", scheduled, text, run_id=run_id, **failed)

    def recovered(self, node: str, run_id: str | None = None) -> None:
        self._send(
            "recovered", node, f"{node} has recovered", run_id=run_id, failed_node=None, error=None
        )

    def overdue(self, node: str, state: str, why: str, seconds: float) -> None:
        hours, minutes = divmod(round(seconds / 60), 60)
        time = (
            f"{hours}h{minutes:02}m" if hours else f"{minutes}m" if minutes else f"{seconds:.0f}s"
        )
        text = f"{node} has been {state.replace('_', ' ')} for {time}: {why}"
        self._send("overdue", node, text, state=state, why=why, seconds=seconds)

    def _send(self, event: str, node: str, text: str, **fields: object) -> None:
        text = text[:_LONGEST_TEXT]
        (log.info if event == "recovered" else log.warning)("alert", text=text)
        self._webhook.send(text, event=event, node=node, env=self._env, **fields)

    def close(self) -> None:
        self._webhook.close()
