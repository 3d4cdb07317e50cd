"""Networks and their inference, with no file access."""
