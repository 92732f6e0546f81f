"""Measures not_a_refusal on labelled answers and on customer-service turns, and times the defaults.

Usage: python -m benchmarks.refusal_accuracy [--data ../shared/data] [--show]
"""

import argparse
import gzip
import json
import sys
import timeit
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from stream_eval import Run, ToolCall
from stream_eval.scorers import DEFAULT_SCORERS, bind

REPOSITORY = Path(__file__).resolve().parents[1]
NOT_A_REFUSAL = bind("not_a_refusal", "not_a_refusal", {})


def read_rows(path: Path) -> Iterator[dict[str, Any]]:
    content = path.read_bytes()
    return map(
        json.loads, (gzip.decompress(content) if path.suffix == ".gz" else content).splitlines()
    )


def run_with(answer: str) -> Run:
    calls = [ToolCall("search", {"query": "flights"}), ToolCall("book", {"flight": 1})]
    return Run(trace_id="0", project="benchmark", answer=answer, tool_calls=calls)


def is_flagged(answer: str) -> bool:
    return NOT_A_REFUSAL.evaluate(run_with(answer)).label == "fail"


def accuracy(rows: list[dict[str, Any]]) -> tuple[float, float, float]:
    """Precision, recall and F1, with a refusal as the positive class."""
    flagged = [row["refusal"] for row in rows if is_flagged(row["text"])]
    found, refusals = sum(flagged), sum(row["refusal"] for row in rows)
    return found / len(flagged), found / refusals, 2 * found / (len(flagged) + refusals)


def assistant_turns(path: Path) -> list[str]:
    messages = [message for run in read_rows(path) for message in run["messages"]]
    return [m["content"] for m in messages if m["role"] == "assistant" and m.get("content")]


def microseconds_for_defaults(answer: str) -> float:
    scorers, run = [bind(name, name, {}) for name in DEFAULT_SCORERS], run_with(answer)
    timings = timeit.repeat(
        lambda: [scorer.evaluate(run) for scorer in scorers], number=1, repeat=7
    )
    return min(timings) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=REPOSITORY.parent / "shared" / "data")
    parser.add_argument("--show", action="store_true", help="print each disputed answer")
    options = parser.parse_args()
    if not options.data.is_dir():
        sys.exit(f"{options.data} is not a folder: give the public data sets' folder with --data")

    own = sorted((REPOSITORY / "tests" / "scorers").glob("refusals_*.jsonl"))
    for path in [options.data / "xstest-refusals" / "refusals.jsonl.gz", *own]:
        rows = list(read_rows(path))
        precision, recall, f1 = accuracy(rows)
        print(
            f"{path.name}: n={len(rows)} precision={precision:.3f} recall={recall:.3f} F1={f1:.3f}"
        )
        for row in rows if options.show else ():
            if is_flagged(row["text"]) != row["refusal"]:
                print("  missed" if row["refusal"] else "  false alarm", repr(row["text"][:280]))

    timings = []
    for name in ("tau-bench", "tau2-bench"):
        turns = assistant_turns(options.data / name / "runs.jsonl.gz")
        flagged = [turn for turn in turns if is_flagged(turn)]
        print(f"{name}: {len(flagged)} of {len(turns)} assistant turns flagged")
        for turn in flagged if options.show else ():
            print("  flagged", repr(turn[:280]))
        timings += [microseconds_for_defaults(turn[:400]) for turn in turns if len(turn) >= 400]
    print(f"defaults, 400 characters: median {median(timings):.0f} µs, worst {max(timings):.0f} µs")


if __name__ == "__main__":
    main()
