import pytest

from stream_eval.model.ledger import split_variant, variant_of


@pytest.mark.parametrize("version", ["", "1-ab12", "build#7", "#", "a#b#"])
@pytest.mark.parametrize("prompt_hash", [None, "0f3c"])
def test_a_version_comes_back_from_its_variant_whatever_it_holds(version, prompt_hash):
    assert split_variant(variant_of(version, prompt_hash)) == (version, prompt_hash)
