"""Judging what the hosts showed to the audit playbook."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from ...module_utils.findings import ERROR, WARNING, Finding
from ...module_utils.observe.certificates import KUBELET_CLIENT, KUBELET_SERVING
from ...module_utils.observe.host import FileAccess, HostAudit, NodeAudit
from ...module_utils.observe.observed import CONTAINERD, Instance, Node, Observed
from ..cluster.certificates import NEW_CA, RENEW
from ..inventory.model import Host
from ..kubernetes import certificates
from ..kubernetes.version import parse_version
from ..model.config import ARGS, KUBELET, Config, dig
from ..model.located import Place, listing
from ..render import containerd as runtime
from . import drift
from .matrix import NOTHING, ODD, UNKNOWN, UNVERIFIED, Cell, Column, LabelsAndTaints, Matrix, fold
from .spots import HOST, PlacedFinding

SWAP = "swap"
DRIVER = "cgroup driver"
RUNTIME = "runtime"
CERTIFICATES = "certificates"
FILES = "owners and modes"
SERVICE = "kubelet service"
KEEPER = "keeper"
CONTAINERS = "containers"
_RUN_KERNEL = "run the kernel playbook"
# A row of the matrix, its text for this host, and the findings about it.
Line = tuple[str, str, list[Finding]]


@dataclass(frozen=True)
class HostReading:
    host: Host
    answer: HostAudit = field(default_factory=HostAudit)
    error: str = ""

    @property
    def node(self) -> NodeAudit | None:
        return self.answer.node

    @property
    def certificates(self) -> dict[str, list[certificates.Certificate]]:
        listed = self.node.facts.certificates.pems if self.node else {}
        return {path: certificates.read(pem) for path, pem in listed.items()}

    @property
    def node_name(self) -> str:
        """The name that its kubelet has in the cluster."""
        pem = self.node.facts.certificates.pems.get(KUBELET_CLIENT, "") if self.node else ""
        return next((c.name.removeprefix("system:node:") for c in certificates.read(pem)), "")

    def as_json(self) -> dict[str, Any]:
        ends = {
            path: min(c.ends for c in found) for path, found in self.certificates.items() if found
        }
        kernel = self.answer.kernel
        return {
            "host": self.host.name,
            "verified": not self.error,
            **{name: kernel.get(name) for name in ("sysctls", "modules", "swap", "keeper")},
            "cgroup_drivers": self.node.pods_drivers if self.node else None,
            "containerd": self.node.facts.versions[CONTAINERD] if self.node else None,
            "certificates": {path: end.isoformat() for path, end in ends.items()},
        }


def _drift(place: Place, subject: str, message: str, fix: str = "run site") -> Finding:
    return place.error("drift", subject, message, fix)


def _sysctl(host: Host, sysctl: Mapping[str, Any], own: list[Finding]) -> Line:
    now = sysctl["live"] or "absent"
    after = sysctl["next_boot"]
    if not after and any(finding.code.startswith("sysctl-") for finding in own):
        after = sysctl["next_boot_state"].replace("-", " ")
    parts = [now] if host.live else []
    if after and after != now:
        parts.append(f"{after} after boot")
    return sysctl["key"], ", ".join(parts) or "kernel default", own


def _module(host: Host, module: Mapping[str, Any], own: list[Finding]) -> Line:
    name = module["name"]
    lacks = []
    if host.live and not module["live"]:
        lacks.append("now")
    if not module["next_boot"]:
        lacks.append("at boot")
    if not lacks:
        return f"module {name}", "loaded", own
    text = f"not loaded {' or '.join(lacks)}"
    fault = _drift(Place(), name, f"The module {name} is {text}.", _RUN_KERNEL)
    return f"module {name}", text, [fault, *own]


def _swap(host: Host, swap: Mapping[str, Any], own: list[Finding]) -> Line:
    devices = swap["live"]
    sources = swap["next_boot"]
    text = "on" if devices else "off, on after boot" if sources else "off"
    if host.kernel.swap != "disabled":
        return SWAP, text, own
    faults = []
    if devices:
        faults.append(_drift(Place(), SWAP, f"Swap is on: {listing(devices)}.", _RUN_KERNEL))
    for source in sources:
        message = f"This turns swap on ({source['device']}) at the next boot."
        faults.append(_drift(Place("", source["file"], source["line"]), SWAP, message, _RUN_KERNEL))
    for source in swap.get("possible", ()):
        message = (
            f"This may turn swap on ({source['device']}). If it does, the keeper turns it off."
        )
        place = Place("", source["file"], source["line"])
        faults.append(place.warning("swap-config", SWAP, message, "delete it"))
    return SWAP, text, [*faults, *own]


def _kernel(host: Host, answer: HostAudit) -> Iterator[Line]:
    about: dict[str, list[Finding]] = {}
    for finding in answer.kernel_findings:
        about.setdefault(finding.subject, []).append(finding)
    for sysctl in answer.kernel["sysctls"]:
        yield _sysctl(host, sysctl, about.pop(sysctl["key"], []))
    for module in answer.kernel["modules"]:
        yield _module(host, module, about.pop(module["name"], []))
    yield _swap(host, answer.kernel["swap"], about.pop(SWAP, []))
    # What is left is about the keeper itself, or about settings that tasks have stated.
    if rest := [finding for findings in about.values() for finding in findings]:
        yield KEEPER, f"see {listing(about)}", rest


def _driver(host: Host, audit: NodeAudit, kubelet: Instance | None) -> Line:
    wanted = drift.config_of(host).text(KUBELET, "cgroupDriver")
    uses = dig(kubelet and kubelet.settings, "cgroupDriver", default=wanted)
    configured = audit.containerd_driver if runtime.is_managed(host) else None
    fix = (
        f"make the kubelet and the runtime use {wanted}. If pods run with another driver, take the "
        "node out with remove_node, and run site"
    )
    faults = []
    if others := [driver for driver in audit.pods_drivers if driver != uses]:
        message = f"The kubelet uses the {uses} driver, but the runtime has started pods with {others[0]}."
        faults.append(Place().error("cgroup-driver", KUBELET, message, fix))
    if configured not in (None, uses):
        message = (
            f"The kubelet uses the {uses} driver, but containerd's configuration has {configured}."
        )
        faults.append(Place().error("cgroup-driver", "containerd", message, fix))
    if not (found := [*audit.pods_drivers, *filter(None, [configured])]):
        message = "No pod runs here and the runtime's configuration cannot be read, so its cgroup driver is not known."
        faults.append(
            Place().error("unverified", "cgroup-driver", message, "get the runtime running")
        )
    return DRIVER, " and ".join(sorted({uses, *found})), faults


def _runtime(audit: NodeAudit, node: Node | None) -> Line:
    name, _, text = (node.runtime if node else "").partition("://")
    runs = parse_version(text.partition("~")[0])
    installed = parse_version(audit.facts.versions[CONTAINERD] or "")
    stale = name == "containerd" and runs and installed and runs[:2] != installed[:2]
    message = f"containerd {installed} is installed, but the node reports {runs}."
    fault = Place().warning("version-skew", "containerd", message, "restart it at a quiet moment")
    return (
        RUNTIME,
        f"{name} {text}".strip() or f"containerd {installed or 'not'} installed",
        [fault] if stale else [],
    )


def _containers(orphans: Sequence[str] | None) -> Line:
    if orphans is None:
        message = "`ctr` cannot list containerd's tasks, so it is not known whether containerd knows every container."
        fix = "get containerd running, and install its program ctr"
        return CONTAINERS, "known", [Place().error("unverified", CONTAINERS, message, fix)]
    if not orphans:
        return CONTAINERS, "known", []
    message = (
        f"Containers of pods run that containerd does not know: {listing(orphans, 12)}. The kubelet "
        "cannot stop them and starts others, so a volume may have two writers."
    )
    fix = "reboot the node, or end those processes; then check the data on the pods' volumes"
    fault = Place().error("container-orphaned", CONTAINERS, message, fix)
    return CONTAINERS, f"{len(orphans)} orphaned", [fault]


def _kubelet_flags(config: Config, flags: Mapping[str, Sequence[str]]) -> Iterator[Finding]:
    for flag, wanted in config.args(KUBELET).items():
        has = flags.get(flag.replace("_", "-"), ["unset"])
        if sorted(has[-len(wanted) :]) != sorted(wanted):
            message = f"kubelet has --{flag} {' '.join(has)}, and the inventory wants it {' '.join(wanted)}."
            yield _drift(config.place(ARGS, KUBELET, flag), flag, message)


def _service(host: Host, audit: NodeAudit) -> Line:
    config = drift.config_of(host)
    flags = audit.facts.processes[KUBELET].flags
    faults = []
    if flags is None:
        fix = "see `journalctl -u kubelet`, and start it"
        faults.append(_drift(Place(), KUBELET, "The kubelet is not running.", fix))
    if not audit.kubelet_enabled:
        faults.append(
            _drift(
                Place(),
                KUBELET,
                "The kubelet does not start at boot.",
                "run `systemctl enable kubelet`",
            )
        )
    installed = parse_version(audit.facts.versions[KUBELET] or "")
    if config.version and (not installed or installed[:2] != config.version[:2]):
        message = f"The installed kubelet is {installed or 'missing'}, and the inventory wants {config.version}."
        faults.append(_drift(Place(), "version", message))
    if flags is not None:
        faults += _kubelet_flags(config, flags)
    return SERVICE, "stopped" if flags is None else "running", faults


def _certificates(seen: HostReading, now: datetime) -> Line:
    faults = []
    listed = seen.certificates
    for path, found in listed.items():
        place = Place("", path)
        # A CA's file may hold the old certificate beside the new one.
        newest = (
            max(found, key=lambda c: c.ends)
            if found and path.endswith("ca.crt")
            else next(iter(found), None)
        )
        if not newest:
            faults.append(
                place.error(
                    "unverified", path, "This holds no certificate that can be read.", "restore it"
                )
            )
        elif fault := newest.fault(now):
            fix = (
                "see why the kubelet does not renew it: `journalctl -u kubelet`, `kubectl get csr`"
                if "kubelet-server" in path
                else NEW_CA
                if path.endswith("ca.crt")
                else RENEW
            )
            # By default, the API server does not verify the certificate that a kubelet signs itself.
            severity = WARNING if path == KUBELET_SERVING else fault[0]
            faults.append(
                place.finding(
                    severity, "certificate-expiry", path, f"The certificate {fault[1]}.", fix
                )
            )
    if not listed:
        faults.append(
            _drift(
                Place(),
                CERTIFICATES,
                "The host has no certificate of a cluster.",
                "run site to join it",
            )
        )
    return CERTIFICATES, f"{len(faults)} to renew" if faults else "valid", faults


def _file(file: FileAccess) -> Iterator[Finding]:
    path = file.path
    mode = file.mode
    place = Place("", path)
    quoted = shlex.quote(path)
    if file.uid:
        message = f"This belongs to the user {file.uid}, not to root."
        yield place.error("file-permissions", path, message, f"chown root {quoted}")
    others, group = (0o007, 0o070) if file.secret else (0o002, 0o020)
    if mode & (others | group):
        who = "every user" if mode & others else f"the group {file.gid}"
        can = "It holds a secret that {} can reach." if file.secret else "So {} can change it."
        fix = f"chmod {'go-rwx' if file.secret else 'go-w'} {quoted}"
        severity = ERROR if mode & others or file.gid else WARNING
        yield place.finding(
            severity, "file-permissions", path, f"This has mode {mode:03o}. {can.format(who)}", fix
        )


def _lines(
    seen: HostReading, node: Node | None, kubelet: Instance | None, now: datetime
) -> Iterator[Line]:
    yield from _kernel(seen.host, seen.answer)
    if audit := seen.node:
        yield _driver(seen.host, audit, kubelet)
        yield _runtime(audit, node)
        other_runtime = node and node.runtime and not node.runtime.startswith("containerd:")
        if runtime.is_managed(seen.host) and not other_runtime:
            yield _containers(audit.orphans)
        yield _service(seen.host, audit)
        yield _certificates(seen, now)
        faults = [finding for file in audit.files for finding in _file(file)]
        yield FILES, f"{len({f.subject for f in faults})} wrong" if faults else "right", faults


@dataclass
class Judged:
    spots: list[PlacedFinding] = field(default_factory=list)
    # Each host's cells by row. None for a host that was not read.
    cells: dict[str, dict[str, Cell] | None] = field(default_factory=dict)

    def matrix(self, marks: LabelsAndTaints) -> Matrix:
        last = (SWAP, KEEPER, DRIVER, RUNTIME, CONTAINERS, SERVICE, CERTIFICATES, FILES)
        names = {row for cells in self.cells.values() for row in cells or ()} or {SWAP}
        rows = sorted(names, key=lambda r: (last.index(r) if r in last else -1, " " in r, r))

        def cell(host: str, row: str) -> Cell:
            found = UNKNOWN if (cells := self.cells[host]) is None else cells.get(row, NOTHING)
            return found._replace(state=ODD) if (host, HOST, row) in marks else found

        return fold(
            rows,
            (
                Column(
                    HOST,
                    "" if cells is None else "on the host",
                    tuple(cell(name, r) for r in rows),
                    (name,),
                )
                for name, cells in self.cells.items()
            ),
        )


def judge(
    seen: Sequence[HostReading], observed: Observed, paired: Mapping[str, Host], now: datetime
) -> Judged:
    judged = Judged()
    nodes = {paired[node.name].name: node for node in observed.nodes if node.name in paired}
    kubelets = {i.node: i for i in observed.instances if i.component == KUBELET}
    for one in seen:
        name = one.host.name
        cells = {}
        if one.error:
            message = f"The host could not be read: {one.error}"
            fix = "make it reachable, with root's rights"
            judged.spots.append(
                PlacedFinding(Finding("unverified", ERROR, HOST, message, fix, host=name))
            )
            judged.cells[name] = None
            continue
        node = nodes.get(name)
        for row, text, findings in _lines(
            one, node, kubelets.get(node.name) if node else None, now
        ):
            unsure = any(finding.code == "unverified" for finding in findings)
            cells[row] = Cell(f"{text}?", UNVERIFIED) if unsure else Cell(text)
            judged.spots += [
                PlacedFinding(
                    replace(f, host=name), () if f.code == "unverified" else ((name, HOST, row),)
                )
                for f in findings
            ]
        judged.cells[name] = cells
    return judged
