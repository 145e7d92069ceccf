"""A lesson as one HTML file, and a server for those who would rather not keep a file."""

from __future__ import annotations

import json
import webbrowser
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import resources
from string import Template

import numpy as np
from numpy.typing import ArrayLike

MAX_ROWS = 10_000


def assemble(lesson: str, title: str, data: Mapping[str, object]) -> str:
    """Join the files in ``assets`` that are named for the lesson with its ``data``."""

    def asset(name: str) -> str:
        return (resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")

    # With no "<" left, nothing in a user's names can end the script element.
    script_data = json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", r"\u003c")
    return Template(asset("page.html")).substitute(
        title=title,
        style=asset("style.css"),
        body=asset(f"{lesson}.html"),
        data=script_data,
        script=asset("drawing.js") + asset(f"{lesson}.js"),
    )


def for_drawing(values: ArrayLike, resolution: float) -> list[object]:
    """Round to no coarser than ``resolution``, which keeps the page small."""
    return np.asarray(values).round(int(np.ceil(-np.log10(resolution)))).tolist()


def serve(page: str, port: int | None, open_browser: bool) -> None:
    """Serve it to this machine alone, until interrupted. Without a port, any free one."""
    content = page.encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, format: str, *arguments: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", port or 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        print(f"The page is at {address}. Ctrl-C stops; --html keeps it as a file.", flush=True)
        if open_browser:
            webbrowser.open(address)
        server.serve_forever()
