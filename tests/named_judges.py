"""Lint and the real kube-apiserver and kube-scheduler, as judges of the same files."""

import hashlib
import os
from pathlib import Path

import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import rehearsal, sandbox
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kubernetes.version import (
    parse_version,
)
from ansible_collections.lockstep.kubeadm.tools import pki
from named_files import FLAGS
from support import inventory, write_tree
from wire import kubeconfig

STRUCTURED = ("StructuredAuthenticationConfiguration", "StructuredAuthorizationConfiguration")


class Judges:
    """Lint and the binaries of one version, with the same flags."""

    def __init__(self, version, programs, folder):
        self.version, self.programs, self.folder = version, programs, folder
        self.minor = parse_version(version).minor
        self.gates = dict.fromkeys(STRUCTURED if self.minor < (1, 30) else (), True)
        self.verdicts = Path(os.environ.get("LOCKSTEP_VERDICTS", folder / "verdicts"))
        self.verdicts.mkdir(parents=True, exist_ok=True)
        pair = pki.issue("CN=test")
        client = yaml.dump(kubeconfig("https://192.0.2.11:6443", {"token": "a"}))
        write_tree(folder, {"tls.crt": pair.pem, "tls.key": pair.key, "client.conf": client})

    @staticmethod
    def _component(kinds):
        return "kube-scheduler" if "scheduler" in kinds else "kube-apiserver"

    @staticmethod
    def _flags_for(kinds):
        return {"enable-admission-plugins": "EventRateLimit"} if "admission" in kinds else {}

    def lint(self, kind, text):
        flags = {FLAGS[kind]: {"content": text}, **self._flags_for([kind])}
        model = inventory(
            {"cp1": {}},
            kubernetes_version=self.version,
            feature_gates=self.gates,
            extra_args={self._component([kind]): flags},
        )
        return [finding.message for finding in model.findings if finding.severity == "error"]

    def complaint(self, texts, more_flags=()):
        """Of one start with a file of each of these kinds. Empty if the component runs."""
        folder, component = self.folder, self._component(texts)
        write_tree(folder, texts)
        flags = {FLAGS[kind]: folder / kind for kind in texts} | self._flags_for(texts)
        flags |= {"tls-cert-file": folder / "tls.crt", "tls-private-key-file": folder / "tls.key"}
        if component == "kube-scheduler":
            flags |= {"leader-elect": "true", "kubeconfig": folder / "client.conf"}
        else:
            flags |= {
                "advertise-address": "192.0.2.11",
                "etcd-servers": "http://192.0.2.11:2379",
                "feature-gates": ",".join(f"{gate}=true" for gate in self.gates),
                "service-account-issuer": "https://kubernetes.default.svc.cluster.local",
                "service-account-key-file": folder / "tls.key",
                "service-account-signing-key-file": folder / "tls.key",
                "service-cluster-ip-range": "10.96.0.0/12",
            }
        words = [f"--{flag}={value}" for flag, value in (flags | dict(more_flags)).items()]
        done = sandbox.start(Machine(), component, str(self.programs / component), words)
        assert done, "this test needs network namespaces"
        return rehearsal._complaint(done) if done.code else ""

    def verdict_file(self, kind, text):
        case = f"{self.version} {kind} {text.replace(str(self.folder), '')}"
        return self.verdicts / hashlib.sha256(case.encode()).hexdigest()

    def ask(self, texts):
        """One start serves for all of the API server's kinds, unless it fails."""
        all_accepted = len(texts) > 1 and not self.complaint(texts)
        for kind, text in texts.items():
            complaint = "" if all_accepted else self.complaint({kind: text})
            self.verdict_file(kind, text).write_text(complaint)
