"""Verdicts a second from one worker, against a judge on loopback that takes a second a call.

    python -m benchmarks.judge_throughput [--kafka]

The rate runs from the judge's first call until the API counts the last score. A daily cap is set,
so that each call also pays for its reservation.
"""

import time
from contextlib import closing

from benchmarks.measuring import cpu_seconds, deployed, local_services, parser_of
from tests.support.agent import scorer_of
from tests.support.judge import ScriptedJudge, send_distinct_runs, verdict

CONCURRENCY = 64
CALL_SECONDS = 1
RUNS_A_REQUEST = 64
REQUESTS = 30
LIMIT_SECONDS = 180


def main():
    options = parser_of(__doc__).parse_args()
    judge = ScriptedJudge()
    judge.script = lambda call: time.sleep(CALL_SECONDS) or verdict()
    with (
        closing(judge),
        local_services(options.kafka) as services,
        deployed(services) as deployment,
    ):
        measure(deployment, judge)


def measure(deployment, judge):
    config = judge.config(concurrency=CONCURRENCY, daily_caps={"usd": 100})
    server = deployment.start({"judge": config, "rules": [{"scorers": ["relevant"]}]})
    cpu_before_seconds, give_up = cpu_seconds(server.process.pid), time.monotonic() + LIMIT_SECONDS
    for number in range(REQUESTS):
        send_distinct_runs(server, RUNS_A_REQUEST, f"request {number}")
    scored = 0
    while scored < REQUESTS * RUNS_A_REQUEST and time.monotonic() < give_up:
        time.sleep(0.25)
        scored = scorer_of(server.get("/coverage"), "relevant")["scored"]
    if not scored:
        raise SystemExit(f"no verdict in {LIMIT_SECONDS} s")
    seconds = time.monotonic() - judge.calls[0].at_seconds
    cpu_ms = 1000 * (cpu_seconds(server.process.pid) - cpu_before_seconds) / scored
    print(f"{scored:,} verdicts from {len(judge.calls):,} calls in {seconds:.1f} s")
    print(f"{scored / seconds:.1f} a second, of a possible {CONCURRENCY / CALL_SECONDS:g}")
    print(f"{cpu_ms:.1f} ms of the server's CPU for each, from intake to stored score")


if __name__ == "__main__":
    main()
