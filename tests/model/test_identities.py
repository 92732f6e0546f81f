"""Hashes that are stored, or that users keep, never change."""

import pytest

from stream_eval.model.ledger import Outcome, to_records
from stream_eval.model.run import RunFacts
from stream_eval.store.search import index


@pytest.mark.parametrize(
    ("scope", "score_id"),
    [
        ("run", "ddff5370831627b761929cbf8bc30069"),
        ("conversation", "b267f08ae8809fd5d858752d9845ac49"),
    ],
)
def test_a_score_keeps_its_id(scope, score_id):
    named = {"scorer_id": "a", "scorer_version": "1", "prompt_hash": None, "source": "live"}
    outcome = Outcome("scored", None, 1.0, **named, revision=1, timestamp_ms=0, scope=scope)
    [score], _ = to_records(RunFacts(trace_id="t", project="é'", session_id="s"), [outcome])
    assert score.score_id == score_id


def test_a_word_keeps_its_hash_and_has_another_in_each_project():
    assert index.hashed("p", ["kettle", "é", "kettle"]) == ["7NN536XF", "HBSJDP5H", "7NN536XF"]
    assert index.hashed("q", ["kettle"]) != ["7NN536XF"]
