"""Score the temporal stability of a fused video."""
