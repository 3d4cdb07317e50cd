"""The input pipeline: scene discovery, reading, augmentation, cropping, and preprocessing for each model."""
