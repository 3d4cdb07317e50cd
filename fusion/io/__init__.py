"""File I/O: decoding, encoding, atomic writes, file names and the discovery of pairs."""
