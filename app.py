"""The web app, for Hugging Face Spaces and for `python app.py`. It takes the flags of `fusion app`."""

import sys

from fusion.cli import main

if __name__ == "__main__":
    main(["app", *sys.argv[1:]])
