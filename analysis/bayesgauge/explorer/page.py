"""A lesson as one HTML file, and a server for those who would rather not keep a file."""

from __future__ import annotations

import webbrowser
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jinja2
import numpy as np
from numpy.typing import ArrayLike

from bayesgauge.references.compute import compute_parts
from bayesgauge.references.parts import Request
from bayesgauge.references.reference import Reference
from bayesgauge.reports.rendering import REPORTS, TEMPLATES
from bayesgauge_models.base import Model


def truth_of(model: Model) -> Reference:
    """With no warning of a prior that overrides the data, since a lesson has one on purpose."""
    return Reference.of(compute_parts(model, Request()))


def assemble(lesson: str, data: Mapping[str, object]) -> str:
    """Fill the template that is named for the lesson. Its script gets ``data`` too."""
    own = jinja2.PackageLoader("bayesgauge.explorer")
    templates = TEMPLATES.overlay(loader=jinja2.ChoiceLoader([own, REPORTS]))
    return templates.get_template(f"{lesson}.html").render(data, data=data)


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
