"""A real admission webhook that adds an init container, as the Spark operator's does.

It needs only the standard library. In a pod: python3 webhook.py PORT, with its PEM in $PAIR.
"""

import base64
import http.server
import json
import os
import ssl
import sys
import tempfile

INIT = {"name": "fetch-jars", "image": "lab.test/busybox:1"}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = {"uid": review.pop("request")["uid"], "allowed": "deny" not in self.path}
        if "mutate" in self.path:
            patch = [{"op": "add", "path": "/spec/initContainers", "value": [INIT]}]
            response["patchType"] = "JSONPatch"
            response["patch"] = base64.b64encode(json.dumps(patch).encode()).decode()
        self.send_response(500 if "crash" in self.path else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({**review, "response": response}).encode())

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    """With no `pair`, plain HTTP."""

    def __init__(self, address, pair):
        self.tls = pair and ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        if pair:
            with tempfile.NamedTemporaryFile("w") as file:
                file.write(pair)
                file.flush()
                self.tls.load_cert_chain(file.name)
        super().__init__(address, Handler)

    def server_bind(self):
        """Without the look-up of its own name, which is slow where there is no DNS."""
        super(http.server.HTTPServer, self).server_bind()

    def finish_request(self, request, address):
        if not self.tls:
            request.recv(65536)
            request.sendall(b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n")
            return
        with self.tls.wrap_socket(request, server_side=True) as wrapped:
            super().finish_request(wrapped, address)

    def handle_error(self, *_):
        pass


def configuration(name, target, kind="Mutating", **fields):
    webhook = {
        "name": f"{name}.example.com",
        "clientConfig": target,
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        "objectSelector": {"matchLabels": {"case": name}},
        "failurePolicy": "Ignore",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "timeoutSeconds": 20,
    }  # fmt: skip
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": f"{kind}WebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": [webhook | fields],
    }


def pod(case):
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": f"driver-{case}", "labels": {"case": case}},
        "spec": {"containers": [{"name": "spark", "image": "lab.test/busybox:1"}]},
    }


if __name__ == "__main__":
    Server(("", int(sys.argv[1])), os.environ["PAIR"]).serve_forever()
