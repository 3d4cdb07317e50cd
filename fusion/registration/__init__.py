"""Registration of an infrared image to a visible image: estimation, and the `Alignment` that stores the result."""
