"""What a claim is about, as stems to seek in the rest of the run."""

import re
from collections.abc import Iterable
from itertools import dropwhile, takewhile

from stream_eval.scorers.actions.vocabulary import KINDS

_ENDING = re.compile(r"(?:ing|ed|es|e|s|ied|ies|y)?(?:'s)?$")
_STEM_LENGTH = 5
_LONGEST_WORD = 30
_BOUNDS = frozenset(
    """
    for of to about on with in into from by at off up out back as so until and that which
    """.split()  # noqa: SIM905
)
_FILLERS = frozenset(
    """
    a an the your our my their his her its all both also now just has have been is are was were you
    you've you're new old one two three first second other same full entire original current
    previous existing remaining requested necessary successfully dollars euros pounds usd eur gbp
    """.split()  # noqa: SIM905
)
_EMPTY = _BOUNDS.union(
    _FILLERS,
    """
    had done good great news ahead went gone got took taken made put set today there over through
    than then any some each more very well still again here complete completed confirmed processed
    already earlier next last what where while within onto either way can will may such like much
    """.split(),  # noqa: SIM905
)
# These stand for whatever the conversation is about.
_STAND_INS = frozenset(
    word + plural
    for word in """
    it this these those them they everything thing request change update action process issue
    problem matter case ticket detail information info record account profile setting service item
    product order purchase package parcel shipment delivery money fund amount total difference
    """.split()  # noqa: SIM905
    for plural in ("", "s")
)


def stem_of(word: str) -> str:
    stem = _ENDING.sub("", KINDS.get(word, word)[:_LONGEST_WORD], count=1)[:_STEM_LENGTH]
    return stem[:-1] if stem[-2:-1] == stem[-1:] else stem  # as in "stopped"


def stems_of(words: Iterable[str]) -> set[str]:
    return {stem_of(word) for word in set(words)}


def stems_in(words: list[str]) -> frozenset[str]:
    """Of all that say what a clause is about."""
    bare = {word.partition("'")[0] for word in words} - _EMPTY - _STAND_INS
    return frozenset(stem_of(word) for word in bare if len(word) > 2 and word[-2:] != "ly")


def topic_of(phrase: list[str]) -> frozenset[str]:
    """Of the first noun phrase. Empty where that may be anything."""
    opened = dropwhile(lambda word: word in _BOUNDS or word in _FILLERS, phrase)
    nouns = [w for w in takewhile(lambda word: word not in _BOUNDS, opened) if w not in _FILLERS]
    return frozenset(stems_of(nouns) if _STAND_INS.isdisjoint(nouns) else ())
