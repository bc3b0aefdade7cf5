"""Servers on the loopback, with real TLS, HTTP and WebSockets."""

import base64
import contextlib
import hashlib
import http.server
import json
import select
import socket
import socketserver
import threading

_WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def log_message(self, *_):
        pass

    def answer(self, body, status=200, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {**headers, "Content_Length": str(len(data))}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data)

    def _send(self, channel, data):
        size = len(data) + 1
        length = bytes([size]) if size < 126 else b"\x7e" + size.to_bytes(2)
        self.connection.sendall(b"\x82" + length + bytes([channel]) + data)

    def _receive(self, size):
        data = b""
        while len(data) < size:
            if not (more := self.connection.recv(size - len(data))):
                raise ConnectionResetError
            data += more
        return data

    def forward(self, port, connect):
        """The kubelet's end of a port-forward."""
        key = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + _WEBSOCKET_GUID).encode())
        accept, self.close_connection = base64.b64encode(key.digest()).decode(), True
        self.answer(
            b"", 101, Upgrade="websocket", Connection="Upgrade", Sec_WebSocket_Accept=accept
        )
        self.wfile.flush()
        for channel in (0, 1):
            self._send(channel, port.to_bytes(2, "little"))
        try:
            far = connect()
        except ConnectionRefusedError:
            self._send(1, b"error forwarding port: connect: connection refused")
            return
        with far:
            while True:
                if far in select.select([self.connection, far], [], [])[0]:
                    if not (data := far.recv(32768)):
                        return
                    self._send(0, data)
                else:
                    size = self._receive(2)[1] & 127
                    size = int.from_bytes(self._receive(2)) if size == 126 else size
                    mask, payload = self._receive(4), self._receive(size)
                    far.sendall(bytes(b ^ mask[i % 4] for i, b in enumerate(payload))[1:])


def handle(handler, plain, tls):
    with contextlib.suppress(OSError), tls.wrap_socket(plain, True) if tls else plain as connection:
        handler(connection, ("", 0), None)


@contextlib.contextmanager
def serving(handler, tls):
    """Gives the port."""

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 512

        def finish_request(self, request, _):
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            handle(handler, request, tls)

    with Server(("127.0.0.1", 0), socketserver.BaseRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def kubeconfig(server, user, **cluster):
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": server, **cluster}}],
        "users": [{"name": "test", "user": user}],
    }
