"""Real kubeadm writes the same from a file as from the render of its import."""

import json

import pytest
import yaml
from ansible_collections.lockstep.kubeadm.tools import binaries
from support import CASES, EXPECTED, command, found, lockstep, run

VALID = [
    row
    for row in EXPECTED
    if row["code"] in ("clean", "gate-gap", "gate-conflict", "gate-needs-api", "cgroup-driver")
]


def plain(path):
    """The documents as kubeadm can read them, unwrapped without Lockstep's help."""
    data = path.read_bytes()
    text = data.decode("utf-16" if data.startswith(b"\xff\xfe") else "utf-8-sig")
    text = text.partition("\n")[2].rpartition("EOF")[0] if text.startswith("cat") else text
    documents = list(filter(None, yaml.safe_load_all(text)))
    return [
        yaml.safe_load(d["data"]["ClusterConfiguration"]) if d["kind"] == "ConfigMap" else d
        for d in documents
    ]


def written(programs, documents, folder):
    """Each static pod's container and volumes, the kubelet's configuration and its flags."""
    if not any(document["kind"] == "InitConfiguration" for document in documents):
        documents = [
            {"apiVersion": documents[0]["apiVersion"], "kind": "InitConfiguration"},
            *documents,
        ]
    # Or kubeadm takes them from this machine.
    init = next(document for document in documents if document["kind"] == "InitConfiguration")
    init.setdefault("nodeRegistration", {}).setdefault("name", "cp1")
    init.setdefault("localAPIEndpoint", {}).setdefault("advertiseAddress", "192.0.2.11")
    folder.mkdir()
    (folder / "config").write_text("\n---\n".join(map(json.dumps, documents)))
    for phase in (("control-plane", "all"), ("etcd", "local"), ("kubelet-start",)):
        done = run(
            "env",
            f"KUBEADM_INIT_DRYRUN_DIR={folder}",
            programs / "kubeadm",
            "init",
            "phase",
            *phase,
            "--dry-run",
            "--config",
            folder / "config",
        )
        assert done.returncode == 0, done.stderr
    result = {path.name: yaml.safe_load(path.read_text()) for path in folder.rglob("*.yaml")}
    assert result.keys() >= {
        "kube-apiserver.yaml",
        "kube-controller-manager.yaml",
        "kube-scheduler.yaml",
        "etcd.yaml",
        "config.yaml",
    }
    result["flags"] = next(folder.rglob("kubeadm-flags.env")).read_text().split('"')[1].split()
    return result


def comparable(result, reported):
    def words(given):
        kept = [
            word.partition("=")
            for word in given
            if word.partition("=")[0].lstrip("-") not in reported
        ]
        # The components read the gates as a set.
        return [
            (
                f,
                sorted(g.strip().lower() for g in v.split(",") if g.strip())
                if f == "--feature-gates"
                else v,
            )
            for f, _, v in kept
        ]

    for pod in (value for value in result.values() if "spec" in value):
        pod["spec"]["containers"][0]["command"] = words(pod["spec"]["containers"][0]["command"])
    return result | {"flags": words(result["flags"])}


def round_trip(programs, source, folder):
    code, findings = command("import", source, "--out", folder / "inventory")
    assert code == 0, findings
    again = list(yaml.safe_load_all(lockstep("render", "-i", folder / "inventory").stdout))
    reported = {subject for kind, subject in found(findings, "note") if kind == "import-differs"}
    before, after = (
        written(programs, plain(source), folder / "before"),
        written(programs, again, folder / "after"),
    )
    assert comparable(after, reported) == comparable(before, reported)


@pytest.mark.parametrize("row", VALID, ids=lambda row: row["file"])
def test_each_valid_case(row, tmp_path):
    version = next(
        version for version in binaries.VERSIONS if version.startswith(row["kubernetes"])
    )
    round_trip(binaries.kubernetes(version), CASES / row["file"], tmp_path)


def test_a_file_with_every_default_spelt_out_shrinks_to_a_few_lines(programs, tmp_path):
    components = "--component-configs=KubeletConfiguration,KubeProxyConfiguration"
    text = run(programs / "kubeadm", "config", "print", "init-defaults", components).stdout
    (tmp_path / "k").write_text(
        text.replace("10.96.0.0/12", "172.20.0.0/20").replace("10.96.0.10", "172.20.0.53")
    )
    assert command("lint", "--strict", tmp_path / "k")[0] == 0
    round_trip(programs, tmp_path / "k", tmp_path)
    variables = yaml.safe_load((tmp_path / "inventory/group_vars/all.yml").read_text())
    # kubeadm prints a resolvConf where the machine runs systemd-resolved.
    variables["lockstep_kubelet_configuration"].pop("resolvConf", None)
    assert variables.pop("lockstep_kubernetes_version")
    assert variables == {
        "lockstep_pod_subnet": [],
        "lockstep_service_subnet": "172.20.0.0/20",
        "lockstep_kubelet_configuration": {"clusterDNS": ["172.20.0.53"]},
    }
