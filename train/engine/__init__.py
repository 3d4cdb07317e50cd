"""The model-independent training loop, with its options, checkpoints, logs and outputs."""
