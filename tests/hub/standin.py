"""A fake Hugging Face Hub on loopback, for the real client. It stores repositories in memory, without Xet."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import yaml

_TOKENS = {
    "write": {"role": "write"},
    "other-write": {"role": "write"},
    "read": {"role": "read"},
    "fine-read": {"role": "fineGrained", "fineGrained": {"scoped": [{"permissions": ["repo.content.read"]}]}},
    "fine-write": {"role": "fineGrained", "fineGrained": {"scoped": [{"permissions": ["repo.write"]}]}},
    "gated-read": {"role": "fineGrained", "fineGrained": {"canReadGatedRepos": True, "global": [], "scoped": []}},
    "gated-write": {"role": "fineGrained", "fineGrained": {"canReadGatedRepos": True, "global": ["post.write"]}},
}
_API_PATTERN = re.compile(r"/api/(?P<kind>model|space)s/(?P<repo>[^/]+/[^/]+)/?(?P<action>[^/]*)/?(?P<revision>.*)")
_FILE_PATTERN = re.compile(
    r"/(?:(?P<kind>space)s/)?(?P<repo>[^/]+/[^/]+)/(?P<action>resolve)/(?P<revision>[^/]+)/(?P<path>.+)"
)
SPACE_TEMPLATE = b"""---
title: App
emoji: X
colorFrom: red
colorTo: pink
sdk: gradio
sdk_version: 6.0.0
app_file: app.py
pinned: false
---

Check out the configuration reference at https://huggingface.co/docs/hub/spaces-config-reference
"""
_FREE_SPACE_LIMIT = 2


def _compute_digest(data):
    return hashlib.sha1(data).hexdigest()


@dataclass
class Repo:
    """A model repository or a Space. `commits` maps file commit hash to its files, oldest first."""

    private: bool
    commits: dict = field(default_factory=lambda: {_compute_digest(b""): {}})
    variables: dict = field(default_factory=dict)
    secrets: dict = field(default_factory=dict)
    hardware: str | None = None
    forbidden: bool = False
    gated: bool = False

    @property
    def head(self):
        return list(self.commits)[-1]

    @property
    def files(self):
        return self.commits[self.head]

    def add_commit(self, files):
        self.commits[_compute_digest(f"{self.head}{sorted(files)}".encode())] = files


def _create_error_response(status, code=""):
    return status, {"error": code or "rejected"}, {"X-Error-Code": code} if code else {}


def _validate_card(text, paths=None):
    """Return an error response if `license: other` lacks its name, or a license file among `paths`."""
    front_matter = re.match(r"---\n(.*?)\n---", text, re.DOTALL)
    metadata = yaml.safe_load(front_matter[1]) if front_matter else {}
    if metadata.get("license") != "other":
        return None
    link = metadata.get("license_link", "LICENSE")
    if not re.fullmatch("[a-z0-9.-]+", metadata.get("license_name", "")):
        return 400, {"errors": [{"message": '"license_name" is required, in lowercase'}]}, {}
    if paths is not None and link not in paths and not link.startswith("https://"):
        return 400, {"error": f"{link} is missing"}, {}
    return None


class StandIn:
    """The server. `requests` logs the method, path and body of file request."""

    def __init__(self):
        hub = self

        class Handler(BaseHTTPRequestHandler):
            def handle_request(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                path = urlsplit(self.path).path
                token = self.headers.get("Authorization", "").removeprefix("Bearer ")
                hub.requests.append((self.command, path, body))
                if (fault := hub.fault(path)) == "drop":
                    return
                response = (
                    _create_error_response(fault) if fault else hub.route_request(self.command, path, token, body)
                )
                status, content, headers = response
                content = content if isinstance(content, bytes) else json.dumps(content).encode()
                self.send_response(status)
                headers = {"Content-Length": len(content), "Content-Type": "application/json", **headers}
                for name, value in headers.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content * (self.command != "HEAD"))

            do_GET = do_HEAD = do_POST = do_PUT = handle_request

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{server.server_port}"
        self.reset()
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def reset(self):
        """Delete all repositories and logged requests, and restore the defaults of these settings.

        `fault` maps a request's path to an error status, to "drop" to close the connection, or to None.
        `plan` is "paid", "free" (a verified personal account over 30 days old) or "new".
        `storage_error` is the message and error code with which a full storage quota rejects uploads, or None.
        """
        self.models = {}
        self.spaces = {}
        self.requests = []
        self.fault = lambda path: None
        self.plan = "paid"
        self.storage_error = None

    def route_request(self, method, path, token, body):
        if token and token not in _TOKENS:
            return 401, {}, {"X-Error-Message": "Invalid credentials in Authorization header"}
        if method in ("POST", "PUT") and "write" not in token:
            return _create_error_response(403 if token else 401)
        if path == "/api/whoami-v2":
            return 200, {"name": "me", "auth": {"type": "access_token", "accessToken": _TOKENS[token]}}, {}
        if path == "/api/validate-yaml":
            return _validate_card(json.loads(body)["content"]) or (200, {}, {})
        if path == "/api/repos/create":
            return self._create_repository(json.loads(body))
        if not (url_match := _API_PATTERN.fullmatch(path) or _FILE_PATTERN.fullmatch(path)):
            return _create_error_response(404)
        repo = (self.spaces if url_match["kind"] == "space" else self.models).get(url_match["repo"])
        if not repo or (repo.private and token in ("", "gated-read")):
            return _create_error_response(404 if token else 401, "RepoNotFound")
        if repo.forbidden:
            return _create_error_response(403)
        if repo.gated and url_match["action"] == "resolve" and token in ("", "fine-read"):
            return _create_error_response(403 if token else 401, "GatedRepo")
        if self.storage_error and url_match["action"] == "commit":
            message, code = self.storage_error
            return 403, {"error": message}, {"X-Error-Code": code}
        commit = repo.head if url_match["revision"] in ("", "main") else url_match["revision"]
        if commit not in repo.commits:
            return _create_error_response(404, "RevisionNotFound")
        if method in ("GET", "HEAD"):
            return self._handle_read(repo, commit, url_match)
        return self._handle_write(repo, url_match, body)

    def _create_repository(self, payload):
        name = f"{payload['organization']}/{payload['name']}"
        is_space = payload.get("type") == "space"
        repos = self.spaces if is_space else self.models
        content = {"url": f"{self.url}/{'spaces/' * is_space}{name}"}
        if name in repos:
            return 409, content, {}
        is_free = self.plan == "free" and payload.get("hardware") == "zero-a10g" and len(repos) < _FREE_SPACE_LIMIT
        if is_space and self.plan != "paid" and not is_free:
            return 402, {"error": "A subscription is required"}, {}
        repos[name] = Repo(payload.get("visibility") == "private", hardware=payload.get("hardware"))
        if is_space:
            repos[name].add_commit({"README.md": SPACE_TEMPLATE})
        return 200, content, {}

    def _handle_read(self, repo, commit, url_match):
        files = repo.commits[commit]
        if url_match["action"] == "resolve":
            if (data := files.get(unquote(url_match["path"]))) is None:
                return _create_error_response(404, "EntryNotFound")
            return 200, data, {"ETag": f'"{_compute_digest(data)}"', "X-Repo-Commit": commit}
        if url_match["action"] == "tree":
            entries = [
                {"type": "file", "path": path, "size": len(data), "oid": _compute_digest(data)}
                for path, data in files.items()
            ]
            return 200, entries, {}
        siblings = [{"rfilename": path} for path in files]
        access = {"private": repo.private, "gated": repo.gated and "auto"}
        return 200, {"id": url_match["repo"], "sha": commit, "siblings": siblings, **access}, {}

    def _handle_write(self, repo, url_match, body):
        if url_match["action"] == "commit":
            files = dict(repo.files)
            for kind, value in (line.values() for line in map(json.loads, body.splitlines())):
                if kind == "header" and value.get("parentCommit", repo.head) != repo.head:
                    return _create_error_response(412)
                if kind == "file":
                    files[value["path"]] = base64.b64decode(value["content"])
                if kind == "deletedFile":
                    del files[value["path"]]
            if error := _validate_card(files.get("README.md", b"").decode(), files):
                return error
            repo.add_commit(files)
            return 200, {"commitUrl": f"{self.url}/{url_match['repo']}/commit/{repo.head}", "commitOid": repo.head}, {}
        payload = json.loads(body)
        if url_match["action"] == "preupload":
            modes = [
                {"path": file["path"], "uploadMode": "regular", "shouldIgnore": False} for file in payload["files"]
            ]
            return 200, {"files": modes}, {}
        if url_match["action"] == "settings":
            repo.private = payload["visibility"] == "private"
        elif url_match["action"] == "hardware":
            repo.hardware = payload["flavor"]
            return 200, {"stage": "BUILDING"}, {}
        else:
            getattr(repo, url_match["action"])[payload["key"]] = payload["value"]
        return 200, {}, {}
