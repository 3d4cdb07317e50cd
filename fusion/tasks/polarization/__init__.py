"""Polarization fusion of S0 and DoLP."""
