"""One reader for each form of polarization input."""
