"""Each model's complete loss: the targets that it derives from the sources, and its weighted terms."""
