"""Video: streams that fuse one frame at a time, and the reading, pairing and writing of video files."""
