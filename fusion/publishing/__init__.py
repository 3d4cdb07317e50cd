"""Publish weights, model cards and Spaces on the Hugging Face Hub."""
