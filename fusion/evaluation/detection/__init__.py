"""Score directories of images by the average precision of a pretrained object detector."""

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
