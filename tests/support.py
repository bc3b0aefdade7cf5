"""What the tests share."""

import contextlib
import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Finding
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cli.main import main
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.build import build
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.model import RawHost
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.model.located import Located
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.render.kubeadm import render

PROJECT = Path(__file__).parents[1]
EXAMPLES = sorted((PROJECT / "inventories").iterdir())


def inventory(hosts=None, **shared):
    """A model from variables without their prefix. Hosts called cp* are the control plane."""
    shared = {"kubernetes_version": "1.32.3", **shared}

    def located(variables):
        return {f"lockstep_{k}": Located(v, (f"lockstep_{k}",)) for k, v in variables.items()}

    common = located(shared)
    return build(
        [
            RawHost(name, name.startswith("cp"), name.startswith("w"), common | located(own))
            for name, own in (hosts or {"cp1": {}, "w1": {}}).items()
        ]
    )


def found(findings, *severities):
    """(code, subject) of the errors, or of the given severities."""
    return {(f.code, f.subject) for f in findings if f.severity in (severities or ("error",))}


def rendered(model, name="cp1"):
    assert not found(model.findings), "\n".join(map(str, model.findings))
    host = model.hosts[name]
    return render(model.cluster, host, host.offline_identity, model.cluster.offline_mode(host))


def documents(model, name="cp1"):
    return {
        document["kind"]: document for document in yaml.safe_load_all(rendered(model, name).config)
    }


def run(*command, stdin="", cwd=None):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    return subprocess.run(
        list(map(str, command)),
        input=stdin,
        capture_output=True,
        text=True,
        check=False,
        cwd=cwd,
        env={**os.environ, "PATH": path},
    )


def lockstep(*words, **options):
    done = run("lockstep", *words, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def playbook(name, source, *options, **variables):
    return run(
        "ansible-playbook",
        "-i",
        source,
        name if "/" in str(name) else f"lockstep.kubeadm.{name}",
        *options,
        "-e",
        json.dumps(variables),
    )


def write_tree(root, files):
    """Text, bytes, or {"symlink": target} by path. A file that starts with #! is executable."""
    for name, content in files.items():
        path = Path(root, name.lstrip("/"))
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            path.symlink_to(content["symlink"])
        else:
            data = content if isinstance(content, bytes) else content.encode()
            path.write_bytes(data)
            path.chmod(0o755 if data.startswith(b"#!") else 0o644)
    return root


def read_tree(root):
    paths = (path for path in sorted(Path(root).rglob("*")) if path.is_symlink() or path.is_file())
    return {
        f"/{p.relative_to(root)}": {"symlink": os.readlink(p)} if p.is_symlink() else p.read_bytes()
        for p in paths
    }


SYSCTL_CASES = json.loads((PROJECT / "tests/cases/sysctl.json").read_text())


def enabled(name, text, base="/etc"):
    """The files of a unit that starts at boot."""
    path = f"{base}/systemd/system/{name}"
    return {path: text, f"/etc/systemd/system/multi-user.target.wants/{name}": {"symlink": path}}


CASES = PROJECT / "tests/cases/kubeadm"
with (CASES / "expected.tsv").open() as table:
    EXPECTED = list(csv.DictReader(table, delimiter="\t"))


def report(*words):
    """A command's JSON and its "exit" code, in this process. Only for those that need no Ansible."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        code = main([*map(str, words), "--format=json"])
    return json.loads(output.getvalue() or '{"findings": []}') | {"exit": code}


def command(*words):
    found = report(*words)
    return found["exit"], [Finding(**finding) for finding in found["findings"]]


def lint(folder, text, *options):
    return command("lint", write_tree(folder, {"k.yaml": text}) / "k.yaml", *options)[1]


def cluster(version="1.32.3", body="", api=None):
    api = api or ("v1beta4" if version >= "1.31" else "v1beta3")
    return f"apiVersion: kubeadm.k8s.io/{api}\nkind: ClusterConfiguration\nkubernetesVersion: v{version}\n{body}\n"


def flags(section, version="1.32.3", **given):
    named = {name.replace("_", "-"): value for name, value in given.items()}
    listed = [{"name": name, "value": value} for name, value in named.items()]
    return f"{section}: {json.dumps({'extraArgs': listed if version >= '1.31' else named})}\n"


KUBELET = "---\napiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
