"""Compare fusion with its sources by the accuracy of a segmentation network that is trained on each."""
