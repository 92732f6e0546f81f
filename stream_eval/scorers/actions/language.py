"""Whether a text is in English."""

PUNCTUATION = str.maketrans(dict.fromkeys('.,!?;:*_()"—–', " "))
_ENGLISH = frozenset(
    """
    the to and of you your is are it for that this with have has be can i we not will please thank
    thanks how what from at or there here sorry yes hello i've you're
    i'm i'll it's that's if my our any anything else up now just let
    """.split()  # noqa: SIM905
)
_FOREIGN = frozenset(
    """
    el la los las es su que y por para del una le les est vous votre et je été der die das ist und
    ich ihre sie wurde nicht il di che è stato ho foi seu sua não het een uw och är jag
    """.split()  # noqa: SIM905
)
_SAMPLE_LENGTH = 300


def is_english(text: str) -> bool:
    """A text too short to tell is taken to be."""
    sample = text[:_SAMPLE_LENGTH].lower()
    if not sample.isascii():
        letters = [letter for letter in sample if letter.isalpha()]
        if sum(letter > "ɏ" for letter in letters) * 3 > len(letters):
            return False
    words = sample.translate(PUNCTUATION).split()
    english, foreign = len(_ENGLISH.intersection(words)), len(_FOREIGN.intersection(words))
    if english > foreign:
        return True
    is_prose = sum(map(str.isalpha, words)) >= 4 and sample.lstrip()[:1] not in "{["
    return not (foreign or is_prose)
