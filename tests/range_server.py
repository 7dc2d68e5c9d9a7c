"""Serves a folder by byte ranges on loopback. Prints its port, and logs each size in `sent`."""

import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlparse

FOLDER = Path(sys.argv[1])


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        file = FOLDER / urlparse(self.path).path.lstrip("/")
        if not file.is_file():
            self.send_error(404)
            return
        data, asked = file.read_bytes(), self.headers["Range"]
        first, last = map(int, asked.removeprefix("bytes=").split("-")) if asked else (0, len(data))
        part = data[first : last + 1]
        self.send_response(206 if asked else 200)
        self.send_header("Content-Length", len(part))
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(data)}")
        self.end_headers()
        if self.command == "GET":
            with (FOLDER / "sent").open("a") as sent:
                print(len(part), file=sent)
            self.wfile.write(part)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


with HTTPServer(("127.0.0.1", 0), Handler) as server:
    print(server.server_port, flush=True)
    server.serve_forever()
