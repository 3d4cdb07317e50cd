"""One module per example scene."""
