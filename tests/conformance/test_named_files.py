"""Lint against the real kube-apiserver and kube-scheduler, on valid files with seeded changes.

Each component starts in an empty network namespace. LOCKSTEP_FILE_CHANGES is the number of changes
for each kind and version, and LOCKSTEP_SEED chooses others. `pytest -s` prints the counts.
LOCKSTEP_VERDICTS names a folder that keeps what the binaries said, for the next run.
"""

import hashlib
import os
from collections import Counter
from itertools import zip_longest
from pathlib import Path

import named_files
import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import rehearsal, sandbox
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kubernetes.version import (
    parse_version,
)
from ansible_collections.lockstep.kubeadm.tools import pki
from ansible_collections.lockstep.kubeadm.tools.simulated import kubeconfig
from named_files import FLAGS
from support import inventory, write_tree

COUNT = int(os.environ.get("LOCKSTEP_FILE_CHANGES", "2"))
SEED = os.environ.get("LOCKSTEP_SEED", "1")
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

    def complaint(self, texts):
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
        words = [f"--{flag}={value}" for flag, value in flags.items()]
        done = sandbox.start(component, str(self.programs / component), words)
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


def starts(errors):
    """The files in groups for one start each. Only those that lint passes are likely to share one."""
    passed = {kind: [] for kind in FLAGS if kind != "scheduler"}
    for (kind, text), found in errors.items():
        if found or kind == "scheduler":
            yield {kind: text}
        else:
            passed[kind].append(text)
    for texts in zip_longest(*passed.values()):
        yield {kind: text for kind, text in zip(passed, texts, strict=True) if text}


def test_no_error_on_a_file_that_is_accepted_and_one_on_those_refused(
    version, programs, tmp_path, monkeypatch
):
    # Go then spends less on a process that lives for a moment.
    monkeypatch.setenv("GOGC", "off")
    monkeypatch.setenv("GOMAXPROCS", "1")
    judges, titles = Judges(version, programs, tmp_path), {}
    for kind in FLAGS:
        titles[kind, yaml.dump(named_files.valid(kind, judges.minor, tmp_path))] = "unchanged"
        changes = named_files.changed(kind, judges.minor, tmp_path, SEED, COUNT)
        titles |= {(kind, text): title for text, title in changes.items()}
    errors = {case: judges.lint(*case) for case in titles}
    new = {case: found for case, found in errors.items() if not judges.verdict_file(*case).exists()}
    for texts in starts(new):
        judges.ask(texts)
    counts = {kind: Counter() for kind in FLAGS}
    for (kind, text), found in errors.items():
        title, complaint = titles[kind, text], judges.verdict_file(kind, text).read_text()
        if title == "unchanged":
            assert (complaint, found) == ("", [])
            continue
        verdict = (("accepted", "false alarm"), ("missed", "caught"))[bool(complaint)][bool(found)]
        counts[kind][verdict] += 1
        if verdict in ("false alarm", "missed"):
            print(f"{version} {kind} {verdict}: {title}: {complaint or found}")
    for kind, own in counts.items():
        print(f"{version} {kind} total: {dict(own)}", flush=True)
    assert {kind for kind, own in counts.items() if own["false alarm"]} == set()
    for own in counts.values():
        assert own["missed"] <= max(1, 0.05 * (own["missed"] + own["caught"]))
    assert sum(own["caught"] for own in counts.values())
