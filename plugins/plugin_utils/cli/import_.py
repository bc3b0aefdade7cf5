"""lockstep import"""

import os
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

from ...module_utils.disk import write_atomically
from ...module_utils.findings import Finding, Refusal, errors
from ..files import importer, inventory, reader
from ..files.lint import Group
from .files import read_files
from .new import KUBERNETES
from .options import allowed, show, version


def _cluster(options: Namespace) -> tuple[list[reader.File], importer.Running]:
    from ..cluster import live
    from ..kube.client import connect

    with connect(options.kubeconfig, options.context) as client:
        texts, running = live.read(client)
    options.sources.update({name: text.encode() for name, text in texts.items()})
    return [reader.read(text.encode(), name) for name, text in texts.items()], running


def _refused(options: Namespace, findings: list[Finding]) -> int:
    text = "Nothing was written. Mend the errors, or accept one with --allow."
    show(options, findings, text, written=[])
    return 1


def _write(folder: Path, texts: Mapping[str, str]) -> list[str]:
    for name, text in texts.items():
        # A flag's value may be a secret of the user's own.
        write_atomically(str(folder / name), text.encode(), 0o600)
    return [str(folder / name) for name in texts]


def _kubespray(options: Namespace, folder: Path) -> int:
    from ..inventory import kubespray
    from .load import opened

    source = Path(options.kubespray).expanduser().resolve()
    if folder.resolve() in (source, *([source.parent] if source.is_file() else [])):
        raise Refusal(f"{folder} is kubespray's inventory itself.", "name another folder")
    options.inventory = [options.kubespray]
    with opened(options, kubespray.GROUPS) as (reader, groups, variables_of):
        names = [name for group in kubespray.NODE_GROUPS for name in groups.get(group, ())]
        hosts = []
        for name in dict.fromkeys(names):
            variables = variables_of(name)
            values = reader.values(variables, kubespray.WANTED)
            member_of = {str(group) for group in variables["group_names"]}
            hosts.append(kubespray.Source(str(name), member_of, values, reader.stated(variables)))
        others = [str(name) for name in groups["all"] if name not in set(names)]
    stated = version(options.kubernetes) if options.kubernetes else None
    result = kubespray.convert(hosts, others, stated, KUBERNETES, allowed(options))
    if errors(result.findings):
        return _refused(options, result.findings)
    written = _write(folder, result.texts)
    text = (
        f"Wrote {' and '.join(written)}, which describe a new cluster with the same settings. "
        "They do not adopt the running one."
    )
    return show(options, result.findings, text, written=written, not_carried=result.not_carried)


def run(options: Namespace) -> int:
    folder = Path(options.out)
    unread = list[Finding]()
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
    sources = (options.files, options.kubeconfig or options.context, options.kubespray)
    if len([source for source in sources if source]) != 1:
        raise Refusal(
            "import reads one of: kubeadm files, a running cluster, kubespray's inventory.",
            "name the files, or give --kubeconfig or --kubespray",
        )
    if options.kubespray:
        return _kubespray(options, folder)
    files, running = (read_files(options, unread), None) if options.files else _cluster(options)
    if unread:
        show(options, unread)
        return 2
    group = Group(files, version(options.kubernetes) if options.kubernetes else None)
    result, findings = inventory.convert(group, version(KUBERNETES), allowed(options), running)
    if errors(findings) or not result.nodes:
        return _refused(options, findings)
    written = _write(folder, inventory.texts(result))
    advice = (
        " Run site with --check --diff first: it shows every edit that was made by hand on a node."
        if running
        else ""
    )
    return show(
        options,
        findings,
        f"Wrote {' and '.join(written)}.{advice}",
        written=written,
    )
