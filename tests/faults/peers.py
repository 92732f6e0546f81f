"""The service's two outside peers on loopback: a webhook, and a judge that always says 0.75."""

import json

from tests.support.judge import verdict
from tests.support.loopback import Loopback, Reply


class Peers(Loopback):
    def __init__(self):
        super().__init__()
        self.alerts = []
        self.judge_calls = 0

    def answer(self, path, headers, body):
        if path == "/hook":
            self.alerts.append(json.loads(body))
            return Reply()
        self.judge_calls += 1
        return verdict(0.75, "fine")

    def events_of(self, monitor_id):
        """Its conditions in order of arrival. A delivery that was retried counts once."""
        events = {
            a["event_id"]: a["condition"] for a in self.alerts if a["monitor_id"] == monitor_id
        }
        return list(events.values())
