"""Night fusion of a visible and a thermal image."""
