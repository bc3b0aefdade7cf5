"""One host: its files, its units, and the components that its kubelet runs."""

import functools
import ipaddress
import re
from dataclasses import dataclass, field

import yaml
from ansible_collections.lockstep.kubeadm.tools import pki
from cryptography import x509

from .disk import IN_MEMORY, Files

ETCD = "etcd"
API = "kube-apiserver"
KUBELET = "kubelet"
PROXY = "kube-proxy"
STATIC_PODS = (ETCD, API, "kube-controller-manager", "kube-scheduler")
FOLDER = "/etc/kubernetes"
PKI = f"{FOLDER}/pki"
KUBELET_CONFIG = "/var/lib/kubelet/config.yaml"
KUBELET_CERTIFICATE = "/var/lib/kubelet/pki/kubelet.crt"
KUBELET_FLAGS = "/var/lib/kubelet/kubeadm-flags.env"
# An API server exits if one of these names a file that is missing.
_READ_AT_START = (
    "encryption-provider-config",
    "tls-cert-file",
    "tls-private-key-file",
    "token-auth-file",
)
KUBELET_COMMAND = (
    f"/usr/bin/kubelet --config={KUBELET_CONFIG} "
    f"--bootstrap-kubeconfig={FOLDER}/bootstrap-kubelet.conf --kubeconfig={FOLDER}/kubelet.conf"
)


@functools.cache
def documents(text):
    """The callers share the result, and must not change it."""
    return [document for document in yaml.load_all(text, yaml.CSafeLoader) if document]


@functools.cache
def certificate(pem):
    return x509.load_pem_x509_certificate(pem.encode())


@functools.cache
def names_in(pem):
    for extension in certificate(pem).extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            return [str(name.value) for name in extension.value]
    return []


def manifest(component):
    return f"{FOLDER}/manifests/{component}.yaml"


@dataclass
class Running:
    """A process, with what it has read at its start."""

    pid: int
    argv: list
    started: float
    version: str = ""
    # Its manifest, or the uid of its pod.
    source: str = ""
    # The text of a kubelet's or kube-proxy's configuration.
    config: str = ""
    # The URL in its kubeconfig.
    server: str = ""
    # An API server's keys for Secrets, as (prefix, secret). It writes with the first.
    keys: list = field(default_factory=list)
    # An etcd's cluster and its own id there.
    member: tuple = ()
    # When the kubelet puts a newer text into the volume that kube-proxy has read.
    outdated_at: float = 0
    ready: bool = False

    def flag(self, name, default=""):
        prefix = f"--{name}="
        return next((word[len(prefix) :] for word in self.argv if word.startswith(prefix)), default)

    @property
    def gates(self):
        if self.config:
            return documents(self.config)[0].get("featureGates", {})
        pairs = (pair.split("=") for pair in self.flag("feature-gates").split(",") if pair)
        return {name: value == "true" for name, value in pairs}


def _keys(text):
    """Return the providers of an encryption file. Lockstep's has one entry, for Secrets."""
    found = []
    for provider in documents(text)[0]["resources"][0]["providers"] if text else [{"identity": {}}]:
        ((kind, settings),) = provider.items()
        named = [(f"k8s:enc:{kind}:v1:{k['name']}:", k["secret"]) for k in settings.get("keys", ())]
        found += named or [("", "")]
    return found


class Host:
    def __init__(self, world, name, address):
        self.world = world
        self.name = name
        self.address = address
        self.files = Files(world)
        self.up = False
        self.boots = 0
        self.processes = {}
        self.enabled = set()
        self.active = set()
        self.packages = {}
        self.held = set()
        self.images = set()
        # Who holds each file lock, by its path.
        self.locks = {}
        self.listening = set()
        # A former text of the ConfigMap kube-proxy, if the kubelet's cache is behind.
        self.cached_configmap = ""
        # The static pods that the kubelet does not start again until it is restarted itself.
        self.backing_off = set()
        # How many more changes it makes before it dies, if it is to.
        self.fuse = None
        self.files.put("/etc/os-release", 'PRETTY_NAME="Debian"\nID=debian\n')
        self.files.put("/sys/fs/cgroup/cgroup.controllers", "")
        for path in ("/usr/bin", "/var/lib"):
            self.files.folder(path)
        self.boot()

    def __repr__(self):
        return self.name

    def boot(self):
        self.up = True
        self.boots += 1
        self.files.folder("/run/systemd/system")
        self.files.put("/proc/sys/kernel/random/boot_id", f"{self.name}-{self.boots}\n")
        self.files.put("/proc/modules", "overlay 1 0 - Live\nbr_netfilter 1 0 - Live\n")
        self.files.put("/proc/net/fib_trie", f"|-- {self.address}\n   /32 host LOCAL\n")
        for key in (
            "ipv4/ip_forward",
            "bridge/bridge-nf-call-iptables",
            "bridge/bridge-nf-call-ip6tables",
        ):
            self.files.put(f"/proc/sys/net/{key}", "1\n")
        for unit in sorted(self.enabled):
            self.start_unit(unit)

    def power_off(self, by_lockstep=False):
        for program in list(self.processes):
            self.end(program, by_lockstep)
        self.up = False
        self.fuse = None
        self.active.clear()
        self.locks.clear()
        self.listening.clear()
        for folder in (*IN_MEMORY, "/tmp"):
            self.files.delete(folder)

    def begin(self, program, argv, **loaded):
        self.processes[program] = Running(self.world.number(), argv, self.world.now, **loaded)
        self.world.stir()

    def end(self, program, by_lockstep=True):
        if program in self.processes:
            if by_lockstep:
                self.world.judge_stop(self, program)
            del self.processes[program]
            self.world.stir()

    def is_ready(self, program):
        return program in self.processes and self.processes[program].ready

    def start_unit(self, unit):
        self.active.add(unit)
        if unit == "containerd" and unit not in self.processes:
            self.begin(unit, ["/usr/bin/containerd"])
        elif unit == KUBELET:
            self._start_kubelet()

    def stop_unit(self, unit):
        self.active.discard(unit)
        self.end(unit)

    def server_in(self, kubeconfig):
        found = re.search(r"server: (\S+)", self.files.text(f"{FOLDER}/{kubeconfig}.conf") or "")
        return found[1] if found else ""

    def _start_kubelet(self):
        config = self.files.text(KUBELET_CONFIG)
        server = self.server_in(KUBELET)
        if config and server and KUBELET not in self.processes:
            if KUBELET_CERTIFICATE not in self.files:
                if self.files.full:
                    return
                own = pki.issue(
                    f"CN={self.name}", pki.issue(f"CN={self.name}-ca@{int(self.world.now)}")
                )
                self.files.put(KUBELET_CERTIFICATE, own.pem)
            self.backing_off.clear()
            flags = (self.files.text(KUBELET_FLAGS) or '""').split('"')[1]
            argv = f"{KUBELET_COMMAND} {flags}".split()
            self.begin(KUBELET, argv, version=self.packages[KUBELET], config=config, server=server)

    def _start_static_pod(self, component, text):
        container = documents(text)[0]["spec"]["containers"][0]
        wanted = Running(0, container["command"], 0)
        loaded = {"version": container["image"].rpartition(":")[2].lstrip("v"), "source": text}
        if component == ETCD:
            loaded["member"] = self.world.etcd_for(self, wanted)
            if not loaded["member"]:
                return
        elif component == API:
            named = filter(None, map(wanted.flag, _READ_AT_START))
            if not all(path in self.files for path in named):
                return
            loaded["keys"] = _keys(self.files.text(wanted.flag(_READ_AT_START[0])))
        else:
            loaded["server"] = self.server_in(component.removeprefix("kube-"))
        self.begin(component, wanted.argv, **loaded)

    def _is_held_up(self):
        """A new kubelet starts no pod while an API server that has lost its etcd holds its requests."""
        api = self.processes.get(API)
        has_lost_etcd = manifest(ETCD) in self.files and ETCD not in self.processes
        return api and has_lost_etcd and api.started < self.processes[KUBELET].started

    def advance(self):
        """Take each process one stage on: an outdated one ends, a missing one starts, a new one gets ready."""
        for program, process in self.processes.items():
            if not process.ready and not (program == KUBELET and self._is_held_up()):
                process.ready = True
                self.world.stir()
        if KUBELET in self.active:
            self._start_kubelet()
        if not (self.is_ready(KUBELET) and "containerd" in self.processes):
            return
        for component in STATIC_PODS:
            text = self.files.text(manifest(component))
            process = self.processes.get(component)
            if process and process.source != text:
                self.end(component)
            elif text and not process and component not in self.backing_off:
                self._start_static_pod(component, text)

    def serves_name(self, name):
        pem = self.files.text(f"{PKI}/apiserver.crt")
        return bool(pem) and name in names_in(pem)

    @property
    def pod_address(self):
        return str(ipaddress.ip_address("10.244.0.0") + int(self.address.rpartition(".")[2]))
