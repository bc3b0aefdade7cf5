"""Kubeconfigs against a real API server, and the client against servers that misbehave."""

import contextlib
import json
import os
import select
import socket
import socketserver
import ssl
import sys
import threading
import time

import pytest
import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube import client as clients
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.streams import tls_context
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kube.client import connect
from ansible_collections.lockstep.kubeadm.tools import pki
from control_plane import encoded, free_port
from support import write_tree
from wire import kubeconfig

WHO = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
PLUGIN = f"""#!{sys.executable}
import json, os, sys
asked = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
assert asked["spec"]["cluster"]["server"] and sys.argv[1:] == ["get token"]
print(json.dumps(asked | {{"status": json.loads(os.environ["STATUS"])}}))
"""


@pytest.fixture(scope="module")
def server(plane):
    return plane.api_server("api").wait()


@pytest.fixture
def saved(server, tmp_path):
    """Writes a kubeconfig, with the files that it may name beside it."""
    plane = server.plane
    beside = {"ca.crt": plane.ca.pem, "me.crt": plane.admin.pem, "me.key": plane.admin.key}
    write_tree(tmp_path, {**beside, "token": "auditor-token\r\n", "bin/plugin": PLUGIN})

    def save(user=None, form=lambda config: yaml.dump(config).encode(), **cluster):
        cluster = {"server": server.url, "certificate-authority": "ca.crt", **cluster}
        user = {"token": "auditor-token"} if user is None else user
        (tmp_path / "config").write_bytes(form(kubeconfig(user=user, **cluster)))
        return str(tmp_path / "config")

    return save


def whoami(path, context=None):
    with connect(path, context) as client:
        return client.dry_run(WHO, {})["status"]["userInfo"]["username"]


def plugin(**status):
    env = [{"name": "STATUS", "value": json.dumps(status)}]
    version = "client.authentication.k8s.io/v1"
    return {"exec": {"apiVersion": version, "command": "bin/plugin", "args": ["get token"], "env": env, "provideClusterInfo": True}}  # fmt: skip


def test_each_kind_of_credential(saved, plane):
    admin = plane.admin
    for name, user in [
        ("auditor", {"token": "auditor-token"}),
        ("auditor", {"tokenFile": "token"}),
        ("admin", {"client-certificate": "me.crt", "client-key": "me.key"}),
        ("admin", {"client-certificate-data": encoded(admin.pem), "client-key-data": encoded(admin.key)}),
        ("auditor", plugin(token="auditor-token")),
        ("admin", plugin(clientCertificateData=admin.pem, clientKeyData=admin.key)),
        ("jane", {"token": "admin-token", "as": "jane"}),
    ]:  # fmt: skip
        assert whoami(saved(user)) == name, user


@pytest.mark.parametrize(
    "form",
    [
        lambda config: json.dumps(config, indent="\t").encode(),
        lambda config: yaml.dump(config).replace("\n", "\r\n").encode("utf-8-sig"),
        lambda config: b"# mine\n---\n" + yaml.dump(config).encode(),
    ],
)
def test_a_kubeconfig_as_people_save_it(saved, form):
    assert whoami(saved(form=form)) == "auditor"


def test_files_are_merged_and_the_first_wins(saved, tmp_path, monkeypatch):
    first = {
        "contexts": [{"name": "other", "context": {"cluster": "test", "user": "boss"}}],
        "users": [{"name": n, "user": {"token": t}} for n, t in [("boss", "admin-token"), ("test", "nobody-token")]],
    }  # fmt: skip
    write_tree(tmp_path, {"first": yaml.dump(first)})
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/first:{tmp_path}/missing::{saved()}")
    assert (whoami(None), whoami(None, "other")) == ("nobody", "admin")
    with pytest.raises(Refusal, match="did you mean other"):
        whoami(None, "othr")


@pytest.mark.parametrize(
    ("user", "cluster", "said"),
    [
        ({"token": "wrong-secret"}, {}, r"401.*\nfix: renew"),
        ({"token": "a-secret\nb"}, {}, r"config:\d+: token"),
        ({"token": ["a-secret"]}, {}, r"config:\d+: token must be text"),
        ({"client-certificate": "gone.crt"}, {}, r"config:\d+: client-certificate names .*gone.crt: No such"),
        ({"client-certificate": "ca.crt", "client-key": "me.key"}, {}, "not a pair"),
        ({"client-certificate-data": "REDACTED!"}, {}, "not base64"),
        ({"exec": {"command": "no-such-plugin", "installHint": "get it"}}, {}, "cannot be started.*\nfix: get it"),
        ({"exec": {"command": "false"}}, {}, "exited with 1 and gave no credential"),
        ({"auth-provider": {"name": "gcp"}}, {}, "auth-provider is not supported"),
        (None, {"certificate-authority": "me.key"}, "holds no PEM certificate"),
        (None, {"certificate-authority-data": encoded(pki.issue("CN=other").pem)}, "is not trusted"),
        (None, {"tls-server-name": "elsewhere"}, "is not trusted.*elsewhere"),
        (None, {"server": "https://127.0.0.1:port"}, r"config:\d+: server is not a URL"),
        (None, {"server": ""}, "server is not a URL"),
    ],
)  # fmt: skip
def test_a_fault_is_named_and_shows_no_secret(saved, user, cluster, said):
    with pytest.raises(Refusal, match=said) as refusal:
        whoami(saved(user, **cluster))
    assert "secret" not in str(refusal.value)


def test_a_list_is_read_in_pages(server, monkeypatch):
    monkeypatch.setattr(clients, "PAGE", 7)
    with connect(server.admin) as client:
        path = "/apis/rbac.authorization.k8s.io/v1/clusterroles"
        whole = client.get(path)["items"]
        assert len(whole) > 50
        assert client.list(path) == whole
        assert client.find(f"{path}/none") is None
    assert sum("continue=" in e["requestURI"] for e in server.requests_of_lockstep()) >= 7


@contextlib.contextmanager
def serving(handle):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda s, *_: handle(s)) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.02,)).start()
        try:
            yield f"127.0.0.1:{listener.server_address[1]}"
        finally:
            listener.shutdown()


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_through_a_proxy(saved, server, scheme):
    asked = []

    def relay(near):
        if scheme == "socks5":
            near.recv(3)
            near.sendall(b"\5\0")
        asked.append(near.recv(1000))
        near.sendall(b"\5\0\0\1" + bytes(6) if scheme == "socks5" else b"HTTP/1.1 200 OK\r\n\r\n")
        with socket.create_connection(("127.0.0.1", server.port)) as far:
            while data := (ready := select.select([near, far], [], [])[0][0]).recv(65536):
                (far if ready is near else near).sendall(data)

    with serving(relay) as proxy:
        path = saved(server="https://kubernetes:6443", **{"proxy-url": f"{scheme}://{proxy}"})
        assert whoami(path) == "auditor"
    assert b"kubernetes" in asked[0]


def test_a_dead_proxy_is_named_without_its_password(saved):
    with pytest.raises(Refusal, match=r"through http://127.0.0.1:\d+ failed: Connection refused"):
        whoami(saved(**{"proxy-url": f"http://me:p@ss@127.0.0.1:{free_port()}"}))


def answering(*answers):
    """Each connection gets the next answer."""
    waiting = list(answers)

    def handle(connection):
        connection.recv(10000)
        connection.sendall(waiting.pop(0))

    return serving(handle)


def test_too_many_requests_is_tried_again_and_a_closed_connection_is_replaced(saved):
    busy = b"HTTP/1.1 429 Busy\r\nRetry-After: 0\r\nContent-Length: 0\r\n\r\n"
    good = b'HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\n{"a": 1}'
    with answering(busy, busy, good) as at, connect(saved(server=f"http://{at}")) as client:
        assert client.get("/version") == {"a": 1}


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (b"HTTP/1.1 429 Busy\r\nRetry-After: 999\r\n\r\n", "gave 429"),
        (b"HTTP/1.1 302 Go\r\nLocation: /login\r\n\r\n", "gave 302"),
        (b"HTTP/1.1 200 OK\r\n\r\n<html>", "does not answer as Kubernetes does"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 90\r\n\r\n{}", "failed: IncompleteRead"),
        (b"SSH-2.0-OpenSSH\r\n", "failed: SSH-2.0"),
    ],
)
def test_a_wrong_answer_is_never_taken_for_an_empty_one(saved, answer, said):
    with answering(answer) as at, pytest.raises(Refusal, match=said):
        connect(saved(server=f"http://{at}")).list("/api/v1/nodes")


def test_an_answer_that_never_ends_meets_the_time_limit(saved):
    def drip(connection):
        with contextlib.suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while connection.send(b" "):
                time.sleep(0.02)

    with serving(drip) as at, pytest.raises(Refusal, match=r"no answer in 0\.3 s"):
        connect(saved(server=f"http://{at}"), timeout=0.3).get("/version")


def test_a_key_is_never_in_a_file_with_a_name(monkeypatch):
    pair = pki.issue("CN=admin")
    load, names = ssl.SSLContext.load_cert_chain, []

    def watched(context, *paths, password):
        names.extend(os.stat(path).st_nlink for path in paths)
        load(context, *paths, password=password)

    monkeypatch.setattr(ssl.SSLContext, "load_cert_chain", watched)
    tls_context(None, pair.pem + pair.key)
    assert set(names) == {0}
