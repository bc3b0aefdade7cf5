"""Serves the repositories and the registry: python web.py ADDRESS FOLDER"""

import functools
import http.server
import sys


class Handler(http.server.SimpleHTTPRequestHandler):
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
