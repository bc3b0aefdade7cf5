"""The certificates and kubeconfigs that kubeadm makes on one host."""

import base64
import functools
import re

from ansible_collections.lockstep.kubeadm.tools import pki
from cryptography.hazmat.primitives import serialization

from .host import FOLDER, PKI, certificate, names_in
from .kubeadm_files import encoded, kubeconfig

AUTHORITIES = ("ca", "front-proxy-ca", "etcd/ca")
SHARED = [
    *(f"{PKI}/{name}.{end}" for name in AUTHORITIES for end in ("crt", "key")),
    f"{PKI}/sa.key",
    f"{PKI}/sa.pub",
]
# By kubeadm's name: the file and the authority.
CERTIFICATES = {
    "apiserver": ("apiserver", "ca"),
    "apiserver-kubelet-client": ("apiserver-kubelet-client", "ca"),
    "apiserver-etcd-client": ("apiserver-etcd-client", "etcd/ca"),
    "front-proxy-client": ("front-proxy-client", "front-proxy-ca"),
    "etcd-server": ("etcd/server", "etcd/ca"),
    "etcd-peer": ("etcd/peer", "etcd/ca"),
    "etcd-healthcheck-client": ("etcd/healthcheck-client", "etcd/ca"),
}
KUBECONFIGS = ("admin.conf", "controller-manager.conf", "scheduler.conf")


@functools.cache
def _pair(pem, key):
    return pki.Pair(certificate(pem), serialization.load_pem_private_key(key.encode(), None))


def embedded_certificate(text):
    return base64.b64decode(re.search(r"client-certificate-data: (\S+)", text)[1]).decode()


class Certificates:
    def __init__(self, host, write, root=""):
        self._host = host
        self._write = lambda path, text: write(root + path, text)
        self._text = lambda path: host.files.text(root + path)

    def _issue(self, subject, authority="ca", names=()):
        by = _pair(self._text(f"{PKI}/{authority}.crt"), self._text(f"{PKI}/{authority}.key"))
        return pki.issue(subject, by, names)

    def _save(self, file, pair):
        self._write(f"{PKI}/{file}.key", pair.key)
        self._write(f"{PKI}/{file}.crt", pair.pem)

    def make_authorities(self):
        for name in AUTHORITIES:
            if not self._text(f"{PKI}/{name}.crt"):
                self._save(name, pki.issue(f"CN={name}", days=3650))
        if not self._text(f"{PKI}/sa.pub"):
            pair = pki.issue("CN=tokens")
            self._write(f"{PKI}/sa.key", pair.key)
            self._write(f"{PKI}/sa.pub", pair.pem)

    def _names(self, name, config):
        names = [self._host.name, self._host.address]
        if name == "apiserver":
            endpoint = config.cluster.get("controlPlaneEndpoint", "").partition(":")[0]
            service = [
                "kubernetes",
                "kubernetes.default",
                "kubernetes.default.svc",
                "kubernetes.default.svc.cluster.local",
                "10.96.0.1",
            ]
            return [
                *names,
                *service,
                *filter(None, [endpoint]),
                *config.section("kube-apiserver").get("certSANs", ()),
            ]
        return [*names, "localhost", "127.0.0.1"] if name in ("etcd-server", "etcd-peer") else []

    def make(self, config, names=CERTIFICATES):
        for name in names:
            file, authority = CERTIFICATES[name]
            if not self._text(f"{PKI}/{file}.crt"):
                self._save(file, self._issue(f"CN={name}", authority, self._names(name, config)))

    def client(self, user):
        return self._issue(f"CN={user}")

    def kubeconfig(self, server, user):
        pair = self.client(user)
        embedded = {
            "client-certificate-data": encoded(pair.pem),
            "client-key-data": encoded(pair.key),
        }
        return kubeconfig(server, self._text(f"{PKI}/ca.crt"), embedded)

    def make_kubeconfigs(self, config, names):
        for name in names:
            own = f"https://{self._host.address}:6443"
            server = own if name in KUBECONFIGS[1:] else config.endpoint(self._host.address)
            if not self._text(f"{FOLDER}/{name}"):
                self._write(f"{FOLDER}/{name}", self.kubeconfig(server, name))

    def renew(self, name):
        """It keeps its names, or its server."""
        if name in CERTIFICATES:
            file, authority = CERTIFICATES[name]
            names = names_in(self._text(f"{PKI}/{file}.crt"))
            self._save(file, self._issue(f"CN={name}", authority, names))
        else:
            server = re.search(r"server: (\S+)", self._text(f"{FOLDER}/{name}"))[1]
            self._write(f"{FOLDER}/{name}", self.kubeconfig(server, name))
