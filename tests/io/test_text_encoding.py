"""Decoding of text files that are too short for a statistical detection."""

import pytest

from fusion.io.text_encoding import decode_text


@pytest.mark.parametrize("text", ["vélo", "piéton", "Straße", "Tür\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "cp1252"])
def test_single_accented_word_is_decoded(text, encoding):
    assert decode_text(text.encode(encoding)) == text
