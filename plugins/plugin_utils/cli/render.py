"""lockstep render"""

import sys
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ...module_utils.disk import write_atomically
from ...module_utils.findings import Refusal, errors
from ..inventory.build import build, with_offline_identities
from ..inventory.model import Host
from ..inventory.values import suggestion
from ..output import report
from ..output.terminal import as_text
from ..render.kubeadm import PATCH_NAME, Rendered, offline
from .load import read


def _write(folder: Path, rendered: Rendered, host: Host) -> None:
    write_atomically(str(folder / "kubeadm.yaml"), rendered.config.encode(), 0o600)
    patch = folder / "patches" / PATCH_NAME
    if rendered.patch:
        write_atomically(str(patch), rendered.patch.encode(), 0o600)
    else:
        patch.unlink(missing_ok=True)
    for path, text in host.shipped.items():
        write_atomically(str(folder / "lockstep" / Path(path).name), text.encode(), 0o600)


def run(options: Namespace) -> int:
    hosts = read(options)
    inventory = build(hosts, run={host.name for host in hosts if host.in_cluster})
    findings = with_offline_identities(inventory, names=True)
    files: dict[str, Rendered] = {}
    if (cluster := inventory.cluster) and not errors(findings):
        nodes = {host.name: host for host in inventory.nodes}
        if options.host and options.host not in nodes:
            raise Refusal(
                f"{options.host} is not a node of this cluster.",
                suggestion(options.host, list(nodes)),
            )
        for name in [options.host] if options.host else list(nodes)[: None if options.out else 1]:
            files[name] = offline(cluster, nodes[name])
    if options.out:
        if odd := [name for name in files if "/" in name or name in (".", "..")]:
            raise Refusal(f"The host name {odd[0]!r} cannot be a folder's name.", "rename the host")
        # Most of a write is waiting for the disk.
        with ThreadPoolExecutor(8) as pool:
            folders = [Path(options.out, name) for name in files]
            list(pool.map(_write, folders, files.values(), [inventory.hosts[n] for n in files]))
    if options.format == "json":
        print(
            report.as_json(findings, hosts={name: found.files() for name, found in files.items()})
        )
        return report.exit_code(findings)
    if findings:
        print(as_text(findings, sys.stderr, {}), file=sys.stderr)
    for name, rendered in {} if options.out else files.items():
        sys.stdout.buffer.write(rendered.config.encode())
        if rendered.patch:
            print(f"{name} also has a kubelet patch, which --out writes.", file=sys.stderr)
    return report.exit_code(findings)
