"""The training stages of each model, with their loss terms and the networks that only those terms need."""
