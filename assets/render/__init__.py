"""Procedural Mitsuba 3 scenes from which the bundled example images are rendered."""
