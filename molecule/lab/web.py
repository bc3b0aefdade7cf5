"""Serves the repositories and the registry: python web.py ADDRESS FOLDER"""

import base64
import functools
import http.server
import sys

# All is also below /private, for this login.
_LOGIN = f"Basic {base64.b64encode(b'deploy:pa$ss#word').decode()}"


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path.startswith("/private/") and self.headers["Authorization"] != _LOGIN:
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="lab"')
            self.end_headers()
            return
        self.path = self.path.removeprefix("/private")
        super().do_GET()

    def guess_type(self, path: object) -> str:
        manifest = "/manifests/" in str(path)
        return (
            "application/vnd.oci.image.manifest.v1+json" if manifest else "application/octet-stream"
        )


if __name__ == "__main__":
    address, folder = sys.argv[1:]
    http.server.ThreadingHTTPServer(
        (address, 80), functools.partial(Handler, directory=folder)
    ).serve_forever()
