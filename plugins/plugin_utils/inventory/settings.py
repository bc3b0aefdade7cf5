"""A host's variables become its settings.

Hosts that share a value share its object, so each distinct value is parsed and checked once.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from ...module_utils.findings import Finding
from ...module_utils.kernel.keys import module_name
from ..model.located import Located, listing, nearest
from . import kernel, layers, owners
from .compose import Settings
from .model import Host, RawHost, Unreadable
from .sources import Sources
from .variables import PREFIX, VARIABLES, lookup

# A node's own variables from which, with those of the other nodes, the shared documents are made.
PER_CONFIG = ("extra_args", "kubelet_configuration", "swap")
_KERNEL = [name for name, variable in VARIABLES.items() if variable.kernel]
# The kernel settings of a node depend on these, and those of no other host do.
_OF_COMPONENTS = ("kubelet_configuration", "kube_proxy", "kube_proxy_configuration")


def _unknown(name: str, source: Located) -> Finding:
    base, more, suffix = name.removeprefix(PREFIX).partition("__")
    if base in VARIABLES:
        fix = f"write it into {PREFIX}{base}: only mappings and lists take a suffix"
    elif guess := nearest(base, VARIABLES):
        ending = more + suffix if VARIABLES[guess].additive else ""
        fix = f"did you mean {PREFIX}{guess}{ending}?"
    else:
        fix = f"give your own variables another prefix than {PREFIX}"
    return source.place.error("variable-unknown", name, f"Lockstep has no variable {name}.", fix)


def _concerns_the_run(name: str, host: RawHost, in_run: bool) -> bool:
    """Whether a fault in this variable of this host must stop the run."""
    if not (known := lookup(name)):
        # A misspelt name may have been meant for the whole cluster.
        return in_run or host.in_cluster
    base, variable = known
    if not host.in_cluster:
        return in_run and variable.kernel and base not in _OF_COMPONENTS
    # Any run may have to find another node, and to reach the control plane.
    needed = (*PER_CONFIG, "root", "node_name")
    if base in needed or (base == "node_address" and host.control_plane):
        return True
    return in_run or not variable.per_host


class SettingsReader:
    """Reads hosts one by one, and collects the faults that concern the run."""

    def __init__(self, kernel_only: bool, sources: Sources) -> None:
        self._kernel_only = kernel_only
        self._sources = sources
        self._parsed: dict[int, tuple[Located | None, list[Finding]]] = {}
        self._merged: dict[tuple[int, ...], tuple[Located, list[Finding]]] = {}
        self._kernels: dict[tuple[object, ...], tuple[kernel.Kernel, list[Finding]]] = {}
        # Each finding, with the hosts that it must name.
        self._found: dict[Finding, list[str]] = {}
        # Variables that some node has no usable value of.
        self.faulty: set[str] = set()

    def findings(self) -> Iterator[Finding]:
        for finding, hosts in self._found.items():
            if len(hosts) > 1:
                message = f"{finding.message}\nThe same holds for {listing(hosts[1:])}."
                yield replace(finding, host=hosts[0], message=message)
            else:
                yield replace(finding, host=hosts[0]) if hosts else finding

    def _parse(self, name: str, source: Located) -> tuple[Located | None, list[Finding]]:
        if not (known := lookup(name)):
            return None, [_unknown(name, source)]
        _, variable = known
        if source.value is None or (self._kernel_only and not variable.kernel):
            return None, []
        if isinstance(source.value, Unreadable):
            message = f"{name} cannot be worked out: {source.value.reason}"
            fix = (
                "mend its template or give its vault password; facts are not gathered at this point"
            )
            return None, [source.place.error("variable-invalid", name, message, fix)]
        faults: list[Finding] = []
        given = (
            self._sources.inlined(source, variable.files_at, faults)
            if variable.files_at
            else source
        )
        value = variable.parse(given, faults) if given else None
        return None if value is None else source.holding(value), faults

    def _report(
        self, faults: list[Finding], variable: str, raw: RawHost, in_run: bool, naming: bool = False
    ) -> bool:
        """Keep the faults of a host's variable if they concern the run, and say whether they do."""
        if not faults or (self._kernel_only and not in_run):
            return False
        if not _concerns_the_run(variable, raw, in_run):
            return False
        for fault in faults:
            self._found.setdefault(fault, []).extend([raw.name] if naming else [])
        return True

    def _settings(self, raw: RawHost, in_run: bool) -> Settings:
        given: dict[str, list[Located]] = defaultdict(list)
        for name, source in sorted(raw.variables.items()):
            if id(source) not in self._parsed:
                self._parsed[id(source)] = self._parse(name, source)
            parsed, faults = self._parsed[id(source)]
            base = name.removeprefix(PREFIX).partition("__")[0]
            # A template fails on one host and not on the next, so its finding names the host.
            counts = self._report(faults, name, raw, in_run, isinstance(source.value, Unreadable))
            if parsed:
                given[base].append(parsed)
            elif counts:
                self.faulty.add(base)
        settings = dict(_defaults())
        for base, parts in given.items():
            if (key := tuple(map(id, parts))) not in self._merged:
                faults = []
                self._merged[key] = layers.merge(base, parts, faults), faults
            settings[base], faults = self._merged[key]
            self._report(faults, PREFIX + base, raw, in_run)
        return settings

    def host(self, raw: RawHost, in_run: bool) -> Host:
        settings = self._settings(raw, in_run)
        key = (raw.in_cluster, *(id(settings[name]) for name in _KERNEL))
        if key not in self._kernels:
            faults: list[Finding] = []
            self._kernels[key] = _kernel(raw.in_cluster, settings, faults), faults
        wanted, faults = self._kernels[key]
        self._report(faults, f"{PREFIX}sysctls", raw, in_run)
        return Host(raw, settings, wanted, in_run=in_run)


@cache
def _defaults() -> Settings:
    found = {}
    for name, variable in VARIABLES.items():
        source = Located(variable.default, (PREFIX + name,))
        found[name] = source if source.value is None else source.holding(variable.parse(source, []))
    return found


def _kernel(member: bool, settings: Settings, out: list[Finding]) -> kernel.Kernel:
    sysctls = [*settings["sysctl_profiles"].value, *settings["sysctls"].value]
    modules = list(settings["kernel_modules"].value)
    baseline = settings["kernel_baseline"]
    if member if baseline.value is None else baseline.value:
        ipv6 = any(":" in (settings[name].value or "") for name in ("pod_subnet", "service_subnet"))
        sysctls[:0] = kernel.baseline(ipv6, baseline.place)
        modules[:0] = kernel.BASELINE_MODULES
    kubelet = settings["kubelet_configuration"]
    if member and kubelet.value.get("protectKernelDefaults") is True:
        sysctls += kernel.protected(kubelet.child("protectKernelDefaults").place)
    merged = kernel.merge(sysctls, out)
    if member:
        proxy = settings["kube_proxy_configuration"].value if settings["kube_proxy"].value else None
        out += [*owners.conflicts(merged, proxy), *owners.namespaced(merged)]
    swap = settings["swap"].value or ("disabled" if member else "unmanaged")
    names = tuple(dict.fromkeys(map(module_name, modules)))
    return kernel.Kernel(merged, names, swap)
