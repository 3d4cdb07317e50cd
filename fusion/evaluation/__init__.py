"""Score fused images, files and directories."""
