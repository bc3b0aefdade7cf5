"""lockstep import"""

import os
from argparse import Namespace
from pathlib import Path

from ...module_utils.files import write_atomically
from ...module_utils.findings import Finding, Refusal, errors
from ..files import importer, inventory, reader
from ..files.lint import Group
from .files import read_files
from .new import KUBERNETES
from .options import allowed, show, version


def _cluster(options: Namespace) -> tuple[list[reader.File], importer.Running]:
    from ..files import live
    from ..kube.client import connect

    with connect(options.kubeconfig, options.context) as client:
        texts, running = live.read(client)
    options.sources.update({name: text.encode() for name, text in texts.items()})
    return [reader.read(text.encode(), name) for name, text in texts.items()], running


def run(options: Namespace) -> int:
    folder, unread = Path(options.out), list[Finding]()
    there = [
        name
        for name in ("hosts.yml", "group_vars/all.yml", "group_vars/all")
        if os.path.lexists(folder / name)
    ]
    if there and not options.force:
        raise Refusal(f"{folder / there[0]} exists.", "name another folder, or add --force")
    if (folder / "group_vars/all").exists():
        raise Refusal(
            f"Ansible would read {folder / 'group_vars/all'} in place of all.yml.",
            "name another folder",
        )
    if bool(options.files) == bool(options.kubeconfig or options.context):
        raise Refusal(
            "import reads either kubeadm files or a running cluster.",
            "name the files, or give --kubeconfig",
        )
    files, running = (read_files(options, unread), None) if options.files else _cluster(options)
    if unread:
        show(options, unread)
        return 2
    group = Group(files, version(options.kubernetes) if options.kubernetes else None)
    result, findings = inventory.convert(group, version(KUBERNETES), allowed(options), running)
    if errors(findings) or not result.nodes:
        show(
            options,
            findings,
            "Nothing was written. Mend the errors, or accept one with --allow.",
            written=[],
        )
        return 1
    texts = inventory.texts(result)
    for name, text in texts.items():
        # A flag's value may be a secret of the user's own.
        write_atomically(str(folder / name), text.encode(), 0o600)
    written = [str(folder / name) for name in texts]
    advice = (
        " Run site with --check --diff first: it shows every edit that was made by hand on a node."
    )
    return show(
        options,
        findings,
        f"Wrote {' and '.join(written)}.{advice * bool(running)}",
        written=written,
    )
