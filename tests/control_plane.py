"""A real etcd and real API servers on loopback."""

import base64
import contextlib
import json
import socket
import subprocess
import time

import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.client import ApiError
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kube.client import connect
from ansible_collections.lockstep.kubeadm.tools import binaries, pki
from wire import kubeconfig

VERSION = "1.32.3"
# Services get loopback addresses, so that the API server can call a webhook with no kube-proxy.
SERVICES = "127.77.0.0/24"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def until(condition, what):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return result


class ControlPlane(contextlib.ExitStack):
    def __init__(self, folder, version=VERSION):
        super().__init__()
        self.folder, self.programs = folder, binaries.kubernetes(version)
        self.ca = pki.issue("CN=kubernetes")
        serving = pki.issue("CN=kube-apiserver", self.ca, ["127.0.0.1", "kubernetes"])
        self.admin = pki.issue("CN=admin,O=system:masters", self.ca)
        files = {
            "ca.crt": self.ca.pem,
            "serving.crt": serving.pem,
            "serving.key": serving.key,
            "tokens": "admin-token,admin,1,system:masters\nauditor-token,auditor,2\nnobody-token,nobody,3\n",
            "policy.yaml": "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]",
        }
        for name, text in files.items():
            (folder / name).write_text(text)
        self.etcd, _process = self.start_etcd("etcd")

    def start_etcd(self, name):
        """Its URL and its process."""
        url, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        process = self.start(
            name, binaries.etcd(), f"--data-dir={self.folder}/{name}", f"--listen-peer-urls={peers}",
            f"--listen-client-urls={url}", f"--advertise-client-urls={url}", "--unsafe-no-fsync",
        )  # fmt: skip
        return url, process

    def start(self, name, *command, env=None):
        log = self.enter_context((self.folder / f"{name}.log").open("w"))
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=env or {})
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def api_server(self, name, *flags, env=None):
        return ApiServer(self, name, flags, env or {})


class ApiServer:
    def __init__(self, plane, name, flags, env):
        self.plane, self.name, self.env, self.port = plane, name, env, free_port()
        folder, self.url = plane.folder, f"https://127.0.0.1:{self.port}"
        self.audit_log = folder / f"{name}.audit"
        self.flags = [
            f"--etcd-servers={plane.etcd}", "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1", f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none", f"--service-cluster-ip-range={SERVICES}",
            f"--tls-cert-file={folder}/serving.crt", f"--tls-private-key-file={folder}/serving.key",
            f"--client-ca-file={folder}/ca.crt", f"--token-auth-file={folder}/tokens",
            "--authorization-mode=Node,RBAC", "--service-account-issuer=test",
            f"--service-account-key-file={folder}/serving.key",
            f"--service-account-signing-key-file={folder}/serving.key",
            f"--audit-policy-file={folder}/policy.yaml", f"--audit-log-path={self.audit_log}", *flags,
        ]  # fmt: skip
        self.process = plane.start(name, plane.programs / "kube-apiserver", *self.flags, env=env)
        self.admin = self.kubeconfig("admin")

    def kubeconfig(self, user):
        path = self.plane.folder / f"{self.name}-{user}.conf"
        authority = {"certificate-authority-data": encoded(self.plane.ca.pem)}
        path.write_text(yaml.dump(kubeconfig(self.url, {"token": f"{user}-token"}, **authority)))
        return path

    def admin_conf(self):
        """The text of a node's, with a client certificate."""
        user = {
            "client-certificate-data": encoded(self.plane.admin.pem),
            "client-key-data": encoded(self.plane.admin.key),
        }
        authority = {"certificate-authority-data": encoded(self.plane.ca.pem)}
        return yaml.dump(kubeconfig(self.url, user, **authority))

    def wait(self):
        def ready():
            assert self.process.poll() is None, (self.plane.folder / f"{self.name}.log").read_text()
            with contextlib.suppress(ApiError), connect(self.admin) as client:
                return client.raw("/readyz") and client.get("/api/v1/namespaces/kube-system")

        until(ready, self.name)
        return self

    def kubectl(self, *words, objects=(), check=True):
        done = subprocess.run(
            [self.plane.programs / "kubectl", "--kubeconfig", self.admin, *words],
            env={"HOME": str(self.plane.folder)},
            input="".join(map(json.dumps, objects)), capture_output=True, text=True, check=False,
        )  # fmt: skip
        assert not (check and done.returncode), done.stderr
        return done

    def create(self, *objects):
        self.kubectl("create", "--validate=false", "-f-", objects=objects)

    def requests_of_lockstep(self):
        events = map(json.loads, self.audit_log.read_text().split("\n")[:-1])
        return [event for event in events if event.get("userAgent") == "lockstep"]
