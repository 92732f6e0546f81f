"""Times a webhook from the span that tips its window, on a real server with default timings.

Each trial has a project of its own, and starts at another point of the evaluation interval.

Usage: python -m benchmarks.alert_latency [--trials 20] [--kafka]
"""

import time
from statistics import median

from benchmarks.measuring import deployed, local_services, parser_of
from tests.support.agent import REFUSAL, send_runs
from tests.support.receiver import Receiver
from tests.support.server import Deployment

INTERVAL_SECONDS, MIN_SAMPLES = 5, 20


def measure(deployment: Deployment, receiver: Receiver, trials: int) -> list[float]:
    projects = [f"trial-{number}" for number in range(trials)]
    monitor = {"watch": "score_mean", "scorer_id": "not_a_refusal", "threshold": 0.9}
    monitors = [
        monitor | {"id": p, "project": p, "webhook": f"{receiver.url}/{p}"} for p in projects
    ]
    server = deployment.start({"completion": {}, "monitors": monitors})
    for project in projects:
        send_runs(server, MIN_SAMPLES - 1, REFUSAL, project=project)
    server.covered(MIN_SAMPLES - 1, project=projects[-1])
    sent = {}
    for project in projects:
        sent[project] = time.time()
        send_runs(server, 1, REFUSAL, project=project)
        time.sleep(2 * INTERVAL_SECONDS / trials)
    for project in projects:
        receiver.wait_for(f"/{project}", 1)
    return [receiver.at(f"/{project}")[0].at - sent[project] for project in projects]


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--trials", type=int, default=20)
    options = parser.parse_args()
    with (
        local_services(options.kafka) as services,
        deployed(services) as deployment,
        Receiver() as receiver,
    ):
        seconds = measure(deployment, receiver, options.trials)
    print(
        f"from the last span to the webhook (n={len(seconds)}): fastest {min(seconds):.1f} s, "
        f"median {median(seconds):.1f} s, slowest {max(seconds):.1f} s"
    )


if __name__ == "__main__":
    main()
