"""The `lockstep` command. Exit codes: 0 no error found, 1 an error found, 2 could not run."""

import argparse
import importlib
import io
import os
import re
import sys
from collections.abc import Sequence

from ...module_utils.findings import Refusal


def _inventory_options(parser: argparse.ArgumentParser, required: bool) -> None:
    group = parser.add_argument_group("inventory, as for ansible-playbook")
    group.add_argument(
        "-i", "--inventory", action="append", required=required, help="may be repeated"
    )
    _variable_options(group)


def _variable_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument("-e", "--extra-vars", action="append", default=[], metavar="VARS")
    group.add_argument("--vault-id", action="append", default=[])
    group.add_argument(
        "--vault-password-file", "--vault-pass-file", action="append", default=[], metavar="FILE"
    )
    group.add_argument("-J", "--ask-vault-password", "--ask-vault-pass", action="store_true")


def _cluster_options(parser: argparse.ArgumentParser, kubeconfig: str) -> None:
    parser.add_argument("--kubeconfig", metavar="F", help=kubeconfig)
    parser.add_argument("--context", metavar="NAME", help="default: the kubeconfig's current one")


def _seconds(text: str) -> float:
    if not (re.fullmatch(r"\d{1,4}(\.\d+)?s?", text) and float(text.rstrip("s"))):
        raise argparse.ArgumentTypeError("write seconds, more than 0 and fewer than 10000")
    return float(text.rstrip("s"))


def _allow_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow", action="append", default=[], metavar="CODE[:SUBJECT]", help="accept a finding"
    )


def _live_options(parser: argparse.ArgumentParser) -> None:
    _cluster_options(parser, "default: $KUBECONFIG, or ~/.kube/config")
    parser.add_argument(
        "--timeout", type=_seconds, default=8, metavar="S",
        help="seconds for each component or webhook to answer (default: 8)",
    )  # fmt: skip
    parser.add_argument("--strict", action="store_true", help="exit 1 on a warning too")
    _allow_option(parser)
    parser.add_argument(
        "--rbac", action="store_true", help="only print the roles that this command needs"
    )


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="lockstep", description=__doc__)
    top.add_argument("--version", action="store_true", help="print Lockstep's version")
    commands = top.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, job: str, reports: bool = True) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=job, description=job)
        if reports:
            added.add_argument("--format", choices=("text", "json"), default="text")
        return added

    new = command("new", "Write a commented starter inventory.", reports=False)
    new.add_argument("folder", metavar="DIR")
    new.add_argument("--kubernetes", metavar="V", help="a full version, such as 1.32.3")
    new.add_argument(
        "--molecule", action="store_true",
        help="also a molecule scenario that tests it; the inventory is then DIR/inventory",
    )  # fmt: skip

    render = command("render", "Print or write the hosts' kubeadm files. Contacts no host.")
    _inventory_options(render, required=True)
    render.add_argument("--host", metavar="H", help="default: the first control-plane host")
    render.add_argument("--out", metavar="DIR", help="write DIR/HOST/kubeadm.yaml for every host")

    plan = command("plan", "Show what a playbook would change. Changes nothing.")
    _inventory_options(plan, required=True)
    plan.add_argument(
        "--playbook", default="site", metavar="NAME",
        help="any playbook that changes a cluster, such as upgrade; site by default",
    )  # fmt: skip
    plan.add_argument("-l", "--limit", metavar="L", help="only the hosts that match this pattern")
    plan.add_argument("--exit-code", action="store_true", help="exit 1 if anything is pending")
    reaching = plan.add_argument_group("reaching hosts, as for ansible-playbook")
    reaching.add_argument("-u", "--user")
    reaching.add_argument("--private-key", metavar="FILE")
    reaching.add_argument("-K", "--ask-become-pass", action="store_true")

    gates = command("gates", "Show a gate's life across versions, or a version's gates.")
    gates.add_argument("name", nargs="?", metavar="NAME")
    gates.add_argument("--kubernetes", metavar="V", help="default: the newest in the catalogue")

    lint = command(
        "lint", "Find what would fail in kubeadm files, files that flags name, or an inventory."
    )
    lint.add_argument("files", nargs="*", metavar="FILE", help="- is standard input")
    _inventory_options(lint, required=False)
    lint.add_argument(
        "--upgrade-to", metavar="V", help="also what changes in each minor up to this one"
    )
    lint.add_argument("--strict", action="store_true", help="exit 1 on a warning too")

    importer = command(
        "import", "Write the inventory of kubeadm files, a running cluster or kubespray's."
    )
    importer.add_argument("files", nargs="*", metavar="FILE", help="- is standard input")
    _cluster_options(importer, "read a running cluster and its hosts, in place of files")
    kubespray = importer.add_argument_group("from kubespray, in place of files")
    kubespray.add_argument("--kubespray", metavar="INVENTORY", help="kubespray's inventory")
    _variable_options(kubespray)
    importer.add_argument("--out", required=True, metavar="DIR")
    importer.add_argument(
        "--force", action="store_true", help="overwrite hosts.yml and group_vars/all.yml"
    )
    for reader in (lint, importer):
        reader.add_argument(
            "--kubernetes", metavar="V", help="in place of the version that is stated"
        )
        _allow_option(reader)

    audit = command("audit", "Show what a running cluster really has. Changes nothing.", False)
    audit.add_argument("--format", choices=("text", "json", "html", "prometheus"), default="text")
    audit.add_argument("--html", metavar="FILE", help="also write the report as one page")
    _live_options(audit)
    _inventory_options(audit, required=False)

    webhooks = command("webhooks", "Find the admission webhooks that are not called, and why.")
    webhooks.add_argument(
        "--probe", metavar="MANIFEST", help="send these objects as a dry run; - is standard input"
    )
    webhooks.add_argument(
        "-n", "--namespace", help="for the probe's objects that have none; default: the context's"
    )
    _live_options(webhooks)

    explain = command("explain", "Say what a finding means and how to fix it.")
    explain.add_argument("code", nargs="?", metavar="CODE", help="default: list the codes")

    sysctl = command("sysctl", "Show sysctls now and after the next boot, and what decides them.")
    sysctl.add_argument(
        "keys", nargs="*", metavar="KEY[=VALUE]",
        help="with =VALUE or >=NUMBER, exit 1 unless that holds now and after boot; default: all that are set",
    )  # fmt: skip
    sysctl.add_argument(
        "--root", default="/", metavar="DIR", help="read the files, and /proc, under this folder"
    )
    return top


def main(arguments: Sequence[str] | None = None) -> int:
    top = parser()
    # `sources` keeps what was read, since standard input cannot be read again to show a line.
    options = top.parse_args(arguments, argparse.Namespace(sources={}))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if options.version:
        from importlib.metadata import version

        print(f"lockstep {version('lockstep-kubeadm')}")
        return 0
    if not options.command:
        top.print_help(sys.stderr)
        return 2
    try:
        # Only the chosen command is imported: most need no Ansible, which is slow to load.
        module = "import_" if options.command == "import" else options.command
        code = int(importlib.import_module(f".{module}", __package__).run(options))
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 2
    except (Refusal, OSError) as error:
        from ..output.terminal import plain

        print(plain(f"lockstep: {error}"), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return code
