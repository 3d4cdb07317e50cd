"""Decode the bytes of a text file."""

import charset_normalizer

_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_ENCODINGS_WITH_NUL = [*_ENCODINGS, "utf_16_le", "utf_16_be"]
"""Any even number of bytes may be valid UTF-16 without a byte order mark, so it requires the NUL bytes of ASCII."""


def decode_text(data: bytes) -> str:
    """Return `data` decoded as UTF-8, as UTF-16 with or without a byte order mark, or as Windows-1252 or Latin-1."""
    encodings = _ENCODINGS_WITH_NUL if b"\0" in data else _ENCODINGS
    return str(charset_normalizer.from_bytes(data, threshold=100, cp_isolation=encodings).best())
