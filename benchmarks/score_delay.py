"""From sending a run's last span to reading its score, at half of the top rate.

python -m benchmarks.score_delay [--kafka]
"""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import workloads
from benchmarks.measuring import (
    DEFAULTS,
    PROTOBUF,
    deployed,
    local_services,
    parser_of,
    send_and_await,
)

QUIET_SECONDS = 2
SECONDS = 20
TRACES_A_REQUEST = workloads.SPANS_A_REQUEST // 8


def delays(server, workload, traces_a_second):
    """Runs are scored in order of arrival, so a request is done when the count passes its last."""
    scored_before, started = server.get("/coverage")["traces_scored"], time.monotonic()
    planned = [
        started + n * TRACES_A_REQUEST / traces_a_second for n in range(len(workload.requests))
    ]

    def send(body, at):
        time.sleep(max(0, at - time.monotonic()))
        server.http.post("/v1/traces", content=body, headers=PROTOBUF).raise_for_status()

    found = []
    with ThreadPoolExecutor(4) as pool:
        sending = pool.map(send, workload.requests, planned)
        while len(found) < len(planned) and time.monotonic() < planned[-1] + 120:
            done = (server.get("/coverage")["traces_scored"] - scored_before) // TRACES_A_REQUEST
            found += [time.monotonic() - at for at in planned[len(found) : done]]
            time.sleep(0.05)
        list(sending)
    return found


def main():
    options = parser_of(__doc__).parse_args()
    with local_services(options.kafka) as services, deployed(services) as deployment:
        server = deployment.start(DEFAULTS)
        burst, started = workloads.standard(12_800, seed=1), time.monotonic()
        send_and_await([server], burst)
        rate = burst.traces / (time.monotonic() - started) / 2
        for seed in (2, 3, 4):
            found = delays(server, workloads.standard(round(rate * SECONDS), seed), rate)
            cuts = statistics.quantiles(found, n=100, method="inclusive")
            print(
                f"{rate:.0f} traces a second, {len(found)} requests: beyond the quiet period, "
                f"median {cuts[49] - QUIET_SECONDS:.2f} s, p99 {cuts[98] - QUIET_SECONDS:.2f} s"
            )


if __name__ == "__main__":
    main()
