"""A client that calls a tab's handlers without a server or a browser."""

import hashlib
import io
import time
import zipfile

from fusion.io.writing import encode_image, write_bytes
from fusion.registry import NIGHT
from fusion.ui.dispatch import Dispatcher
from fusion.ui.files import UPLOAD_NAME
from fusion.ui.service import FusionService
from tests.ui.tab import PAGES, TIMEOUT_SECONDS


class PageClient:
    """Uploads files and sends payloads as a tab does."""

    def __init__(self, directory, task=NIGHT):
        self._directory = directory
        self.service = FusionService(task, "fast", None)
        self._dispatcher = Dispatcher(PAGES[task], {"fast": self.service}, [])

    def upload_file(self, name, content):
        data = content if isinstance(content, bytes) else encode_image(content, ".png")
        digest = hashlib.sha256(data).hexdigest()
        write_bytes(self._directory / digest / UPLOAD_NAME, data)
        return {"digest": digest, "name": name}

    def upload_zip(self, name, members):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            for member, content in members.items():
                archive.writestr(member, content if isinstance(content, bytes) else encode_image(content, ".png"))
        return self.upload_file(name, buffer.getvalue())

    def iterate_responses(self, handler, **payload):
        return self._dispatcher.dispatch_request(handler, payload)

    def call_handler(self, handler, **payload):
        return list(self.iterate_responses(handler, **payload))[-1]

    def fuse_batch(self, first_picks, second_picks=(), **payload):
        response = self.call_handler("fuse_batch", lists=[first_picks, second_picks], **payload)
        with zipfile.ZipFile(response["file"]["path"]) as archive:
            return {name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
