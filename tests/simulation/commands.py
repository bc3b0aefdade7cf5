"""The programs of a host, but for kubeadm. Each is a method, which returns its output."""

import json
import re

from ansible_collections.lockstep.kubeadm.plugins.module_utils.commands import Done

from . import Unmodelled, api, controllers
from .host import KUBELET, KUBELET_COMMAND, KUBELET_FLAGS, documents
from .kubeadm import Failed, Kubeadm

VERSIONS = ("1.32.3", "1.33.4", "1.34.3")
_PACKAGED = ("kubeadm", KUBELET, "kubectl", "containerd", "haproxy", "keepalived")
_ABSENT = ("dnf", "helm", "etcdutl", "firewall-cmd", "needs-restarting")
# What they do makes no difference here.
_WITHOUT_EFFECT = ("sync", "chown", "journalctl", "dpkg", "haproxy", "keepalived", "unshare")
_KUBELET_UNIT = f"[Service]\nEnvironmentFile=-{KUBELET_FLAGS}\nExecStart={KUBELET_COMMAND} $KUBELET_KUBEADM_ARGS\n"
_REBOOT_SECONDS = 20


def option(words, name, default=None):
    """Return the value of `--name=value` or `--name value`."""
    for word, following in zip(words, [*words[1:], None], strict=False):
        if word == name:
            return following
        if word.startswith(f"{name}="):
            return word.partition("=")[2]
    return default


class Commands:
    def __init__(self, machine, stdin="", env=None):
        self._machine = machine
        self._host = machine.host
        self._world = machine.world
        self._files = machine.host.files
        self._stdin = stdin
        self._env = env

    def has(self, program):
        needed = "containerd" if program == "ctr" else program
        return needed in self._host.packages if needed in _PACKAGED else program not in _ABSENT

    def run(self, path, *words):
        program = path.rpartition("/")[2]
        unpacked = re.search(r"/([\d.]+)/unpacked/", path)
        if not (path in self._files if unpacked else self.has(program)):
            return Done(127, "", f"{program}: No such file or directory")
        try:
            if program == "kubeadm":
                version = unpacked[1] if unpacked else self._host.packages[program]
                options = {name: option(words, f"--{name}") for name in Kubeadm.OPTIONS}
                output = Kubeadm(self._machine, version, options, self._stdin, self._env).run(words)
            elif program in _WITHOUT_EFFECT or path.startswith("/proc/"):
                output = ""
            else:
                output = getattr(self, f"_{program.replace('-', '_')}", lambda *_: NotImplemented)(
                    *words
                )
        except Failed as failure:
            return Done(1, failure.output, str(failure))
        if output is NotImplemented:
            raise Unmodelled(f"{self._host} has no command `{path} {' '.join(words)}`")
        return Done(0, output or "", "")

    def _systemctl(self, verb, *words):
        host = self._host
        unit = words[-1] if words else ""
        if verb in ("is-enabled", "is-active"):
            if unit not in (host.enabled if verb == "is-enabled" else host.active):
                raise Failed("")
            return "enabled"
        if verb not in ("enable", "disable", "start", "stop", "restart", "reload", "daemon-reload"):
            return NotImplemented
        self._machine.acting()
        if verb == "enable":
            host.enabled.add(unit)
        elif verb == "disable":
            host.enabled.discard(unit)
        if verb in ("stop", "restart") or (verb == "disable" and "--now" in words):
            host.stop_unit(unit)
        if verb in ("start", "restart") or (verb == "enable" and "--now" in words):
            self._machine.sleep(1)
            host.start_unit(unit)
        return ""

    def _systemd_run(self, *words):
        self._machine.acting()
        host = self._host
        boot = host.boots

        def reboot():
            if host.up and host.boots == boot:
                host.power_off(by_lockstep=True)
                self._world.clock.call_later(_REBOOT_SECONDS, lambda: host.up or host.boot())

        if words[-1] == "reboot":
            self._world.clock.call_later(3, reboot)

    def _ip(self, *words):
        return (
            f"2: eth0 inet {self._host.address}/24\n"
            if words == ("-o", "address")
            else NotImplemented
        )

    def _du(self, *_):
        return "1"

    def _cp(self, _archive, source, target):
        self._machine.acting()
        self._files.copy(source, target)

    def _mv(self, source, folder):
        self._machine.acting()
        self._files.move(source, f"{folder}/{source.rpartition('/')[2]}")

    def _rm(self, _all, path):
        self._machine.acting()
        self._files.delete(path)

    def _dpkg_query(self, _show, _format, _text, *names):
        states = {name: "hi" if name in self._host.held else "ii" for name in names}
        installed = {
            name: version for name, version in self._host.packages.items() if name in names
        }
        return "".join(
            f"{name} {states[name]} {version}-1.1\n" for name, version in installed.items()
        )

    def _dpkg_deb(self, _extract, _package, folder):
        self._files.put(f"{folder}/usr/bin/kubeadm", "")

    def _apt_cache(self, _madison, name, *_):
        return "".join(f"{name} | {version}-1.1 | repository\n" for version in VERSIONS)

    def _apt_mark(self, _hold, *words):
        self._host.held.update(word for word in words if not word.startswith("-"))

    def _apt_get(self, verb, *words):
        self._files.need_room("/var/lib/apt")
        cache = option(words, "-oDir::Cache")
        if verb == "update" or "--simulate" in words:
            return
        for pin in (word for word in words if not word.startswith("-")):
            self._machine.acting()
            name, _equals, version = pin.removesuffix("-1.1").partition("=")
            archive = f"{cache}/archives/{name}_{version}.deb"
            if "--download-only" in words:
                self._files.put(archive, "")
                continue
            if "--no-download" in words and archive not in self._files:
                raise Failed(f"E: {pin} has not been downloaded")
            self._host.packages[name] = version or "1.7.24"
            self._host.held.discard(name)
            if name == KUBELET:
                self._files.put("/usr/lib/systemd/system/kubelet.service", _KUBELET_UNIT)
            elif name == "containerd":
                self._systemctl("enable", "--now", name)

    def _containerd(self, *words):
        if words == ("--version",):
            return self._host.packages["containerd"]
        text = (
            self._files.text(option(words, "--config", "/etc/containerd/config.toml"))
            or "version = 2\n"
        )
        return f'root = "/var/lib/containerd"\nstate = "/run/containerd"\n{text}'

    def _kubelet(self, *words):
        if words == ("--version",):
            return self._host.packages[KUBELET]
        raise Failed("Error: invalid configuration: oomScoreAdj must be between -1000 and 1000")

    def _ctr(self, *words):
        verbs = [word for word in words if not word.startswith("-")]
        if verbs[:2] == ["images", "list"]:
            return "\n".join(self._host.images)
        if verbs[:2] == ["images", "pull"]:
            self._files.need_room("/var/lib/containerd")
            return self._host.images.add(verbs[2])
        if verbs[0] == "run":
            return self._etcdutl(*words[words.index("etcdutl") + 2 :])
        if verbs[:2] == ["images", "mount"]:
            raise Failed("The simulation has no binaries to rehearse with.")
        return "" if verbs[0] in ("plugins", "content") else NotImplemented

    def _etcdutl(self, verb, snapshot, *words):
        saved = json.loads(self._files.entries[snapshot].data[:-32])
        if verb == "status":
            return json.dumps({"revision": saved["revision"]})
        self._machine.acting()
        name = option(words, "--initial-cluster-token")
        if not (store := self._world.stores.get(name)):
            store = self._world.new_store(name)
            store.objects = saved["objects"]
            store.revision = saved["revision"] + int(option(words, "--bump-revision"))
            for member in option(words, "--initial-cluster").split(","):
                store.add_member(*member.split("="))
        member = store.member_at(option(words, "--initial-advertise-peer-urls"))
        return self._files.put(
            f"{option(words, '--data-dir')}/member/snap/db", json.dumps([name, member])
        )

    def _store(self):
        server = self._world.api_at(self._host, self._host.server_in("admin"))
        if not server:
            raise Failed("error: the connection to the server was refused")
        return self._world.store_of(server)

    def _kubectl(self, *words):
        verb, *names = (word for word in words if not word.startswith(("-", "/")))
        if verb == "version":
            return self._host.packages["kubectl"]
        if verb == "config" and option(words, "--kubeconfig") not in self._files:
            raise Failed("error: stat admin.conf: no such file or directory")
        if verb == "drain":
            return self._drain(names, int(option(words, "--timeout")[:-1]))
        if verb not in ("apply", "diff"):
            return NotImplemented
        store = self._store()
        for document in (own for own in documents(self._stdin) if own["kind"] == "DaemonSet"):
            if api.key_of(document) not in store.all("daemonsets"):
                if verb == "diff":
                    raise Failed("", output=f"+++ /tmp/{document['metadata']['name']}\n")
                self._machine.acting()
                api.save(store, "daemonsets", document)
        return ""

    def _drain(self, nodes, timeout):
        """The budget lets a pod go only while another is ready."""

        def pods_left():
            store = self._store()
            pods = [
                pod
                for owner in store.all("replicasets").values()
                for pod in controllers.pods_of(store, owner)
            ]
            there = [pod for pod in pods if pod["spec"]["nodeName"] in nodes]
            if there and any(controllers.is_ready(pod) for pod in pods if pod is not there[0]):
                self._machine.acting()
                api.delete(store, "pods", api.key_of(there.pop(0)))
            return there

        if self._machine.wait_for(pods_left, timeout):
            raise Failed("error when evicting pods: it would violate the pod's disruption budget")
