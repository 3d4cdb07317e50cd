"""Diagnostic views of a result, and their legends."""
