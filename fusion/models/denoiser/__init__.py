"""The learned denoiser of both quality models."""
