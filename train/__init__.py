"""Training scripts, one per model, which run from a clone.

Each script builds a `Recipe` from three packages. `data` finds, reads, augments and crops scenes. `engine` runs the
Accelerate loop, and imports `data`. `losses` holds each model's stages and loss terms, and imports both.
"""
