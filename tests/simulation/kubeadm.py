"""kubeadm: what its commands do to a host's files, to etcd and to the API."""

import base64
import json
import textwrap

from . import api, controllers
from .host import (
    API,
    ETCD,
    FOLDER,
    KUBELET,
    KUBELET_CONFIG,
    KUBELET_FLAGS,
    PKI,
    PROXY,
    STATIC_PODS,
    manifest,
)
from .kubeadm_files import Config, dump, kubeconfig
from .kubeadm_pki import CERTIFICATES, KUBECONFIGS, SHARED, Certificates

_CLIENT = "/var/lib/kubelet/pki/kubelet-client-current.pem"
_TOKEN = "bootstrap.kubernetes.io/token"
_PATIENCE = 240


class Failed(Exception):
    """A command ends with an error."""

    def __init__(self, errors, output=""):
        super().__init__(errors)
        self.output = output


def _in_system(name):
    return {"namespace": "kube-system", "name": name}


class Kubeadm:
    OPTIONS = ("config", "old-config", "rootfs", "patches", "skip-phases", "kubernetes-version")

    def __init__(self, machine, version, options, stdin, env):
        self._machine = machine
        self._world = machine.world
        self._host = machine.host
        self._files = machine.host.files
        self._version = version
        self._options = options
        self._dry_run = env.get("KUBEADM_INIT_DRYRUN_DIR")
        root = options["rootfs"] or ""
        path = options["config"] or options["old-config"]
        self._text = stdin if path == "/dev/stdin" else self._files.text(f"{root}{path}")
        if path and self._text is None:
            raise Failed(f"unable to read config from {path}")
        self._config = Config(self._text or "")
        self._certificates = Certificates(self._host, self._write, root)

    def run(self, words):
        match [word for word in words if not word.startswith("-")]:
            case ["version", *_]:
                return f"v{self._version}"
            case ["config", "images", "list", *_]:
                self._config.set_version(
                    self._options["kubernetes-version"] or self._config.version
                )
                return "\n".join(self._config.images())
            case ["config", "images", "pull", *_]:
                return self._pull()
            case ["config", "migrate", *_]:
                return f"kind: InitConfiguration\n---\n{dump(self._config.cluster)}"
            case ["init", "phase", *phase]:
                return self._phase(phase)
            case ["certs", "renew", name, *_]:
                return self._certificates.renew(name)
            case ["kubeconfig", "user", name, *_]:
                return self._certificates.kubeconfig("https://localhost:6443", name)
            case ["init", _config]:
                return self._init()
            case ["join", _config]:
                return self._join()
            case ["upgrade", "apply", version]:
                return self._upgrade(version)
            case ["upgrade", "node"]:
                return self._upgrade(None)
            case ["reset", *_]:
                return self._reset()
        return NotImplemented

    def _write(self, path, text):
        self._machine.acting()
        self._files.put(
            f"{self._dry_run}/{path.rpartition('/')[2]}" if self._dry_run else path, text
        )

    def _await(self, condition, what):
        if self._machine.wait_for(lambda: not condition(), _PATIENCE):
            raise Failed(f"error: timed out waiting for {what}")

    def _server(self, url=None):
        """Return the host of a ready API server. Like kubeadm's client, it tries for a while."""
        url = url or self._host.server_in("admin") or self._host.server_in(KUBELET)
        self._await(lambda: self._world.api_at(self._host, url), "the API server")
        return self._world.api_at(self._host, url)

    def _store(self, url=None):
        return self._world.store_of(self._server(url))

    def _put(self, resource, found):
        server = self._server()
        self._machine.acting()
        old = self._world.store_of(server).all(resource).get(api.key_of(found), {})
        self._world.api_on(server).save(resource, api.merged(old, found))

    def _pull(self):
        self._files.need_room("/var/lib/containerd")
        self._host.images.update(self._config.images())

    def _manifest(self, component, more=None):
        return self._config.manifest(component, self._host.name, self._host.address, more)

    def _write_kubelet(self, flags):
        folder = self._options["patches"] or self._config.node.get("patches", {}).get("directory")
        paths = [path for path in self._files.below(folder) if "/kubeletconfiguration" in path]
        self._write(KUBELET_CONFIG, self._config.kubelet_file(map(self._files.text, paths)))
        if flags:
            self._write(KUBELET_FLAGS, self._config.kubelet_flags())

    def _start_kubelet(self):
        self._write_kubelet(flags=True)
        if not self._dry_run:
            self._machine.run("systemctl", "restart", KUBELET)

    def _phase(self, words):
        config = self._config
        match words:
            case ["preflight", *_]:
                self._pull()
            case ["certs", "all", *_]:
                self._certificates.make_authorities()
                self._certificates.make(config)
            case ["certs", name, *_]:
                self._certificates.make(config, [name])
            case ["kubeconfig", "all", *_]:
                self._certificates.make_kubeconfigs(
                    config, [*KUBECONFIGS, "super-admin.conf", "kubelet.conf"]
                )
            case ["etcd", "local", *_]:
                self._write(manifest(ETCD), self._manifest(ETCD))
            case ["control-plane", "all", *_]:
                for component in STATIC_PODS[1:]:
                    self._write(manifest(component), self._manifest(component))
            case ["kubelet-start", *_]:
                self._start_kubelet()
            case ["addon", "kube-proxy", *_]:
                return f"  config.conf: |-\n{textwrap.indent(dump(config.proxy), '    ')}"
            case ["upload-certs", *_]:
                about = _in_system("kubeadm-certs")
                data = {path: self._files.text(path) for path in SHARED}
                self._put(
                    "secrets",
                    {"metadata": about, "data": data, "key": config.node["certificateKey"]},
                )
            case _:
                return NotImplemented
        return ""

    def _preflight(self):
        for path in (f"{FOLDER}/kubelet.conf", *map(manifest, STATIC_PODS), "/var/lib/etcd/member"):
            if path in self._files:
                raise Failed(f"error execution phase preflight: {path} already exists")
        if "containerd" not in self._host.processes:
            raise Failed("error execution phase preflight: the container runtime is not running")

    def _give_kubelet_a_client(self, server, pair):
        self._write(_CLIENT, pair.pem + pair.key)
        user = {"client-certificate": _CLIENT, "client-key": _CLIENT}
        self._write(
            f"{FOLDER}/kubelet.conf", kubeconfig(server, self._files.text(f"{PKI}/ca.crt"), user)
        )

    def _mark_node(self, control_plane):
        self._await(lambda: f"/{self._host.name}" in self._store().all("nodes"), "the node")
        labels = {controllers.CONTROL_PLANE: ""} if control_plane else {}
        taints = self._config.node["nodeRegistration"].get("taints")
        self._put(
            "nodes",
            {
                "metadata": {"name": self._host.name, "labels": labels},
                "spec": {"taints": taints or None},
            },
        )

    def _upload(self, *names):
        for name, data in self._config.configmaps(self._host.address).items():
            if name in names:
                self._put("configmaps", {"metadata": _in_system(name), "data": data})

    def _install_proxy(self):
        labels = {"k8s-app": PROXY}
        template = {
            "metadata": {"labels": labels},
            "spec": {"containers": [{"image": self._config.image(PROXY)}]},
        }
        self._put("daemonsets", {"metadata": _in_system(PROXY), "spec": {"template": template}})

    def _init(self):
        self._preflight()
        endpoint = self._config.endpoint(self._host.address)
        for phase in (
            ["preflight"],
            ["certs", "all"],
            ["kubeconfig", "all"],
            ["etcd", "local"],
            ["control-plane", "all"],
        ):
            self._phase(phase)
        self._give_kubelet_a_client(
            endpoint, self._certificates.client(f"system:node:{self._host.name}")
        )
        self._start_kubelet()
        self._upload("kubeadm-config", "kubelet-config", PROXY)
        self._mark_node(control_plane=True)
        self._put("secrets", {"metadata": _in_system("bootstrap-token-ofinit"), "type": _TOKEN})
        info = {"namespace": "kube-public", "name": "cluster-info"}
        self._put(
            "configmaps", {"metadata": info, "data": {"kubeconfig": f"    server: {endpoint}"}}
        )
        service = {"namespace": "default", "name": "kubernetes"}
        self._put("services", {"metadata": service, "spec": {"clusterIP": "10.96.0.1"}})
        self._install_proxy()

    def _read_cluster(self, store):
        maps = store.all("configmaps")
        texts = [
            next(iter(maps[f"kube-system/{name}"]["data"].values()))
            for name in ("kubeadm-config", "kubelet-config")
        ]
        self._config = Config(self._text or "", *texts)

    def _join_etcd(self):
        """A new member is a learner until it runs, and so cannot cost the quorum."""
        store = self._store()
        peer = f"https://{self._host.address}:2380"
        self._machine.acting()
        member = store.member_at(peer) or store.add_member(self._host.name, peer, learner=True)
        peers = ",".join(f"{own['name']}={own['peerURLs'][0]}" for own in store.members.values())
        more = {"initial-cluster": peers, "initial-cluster-state": "existing"}
        self._write(manifest(ETCD), self._manifest(ETCD, more))
        self._await(lambda: member in store.running(), "the new member of etcd")
        self._machine.acting()
        store.members[member]["isLearner"] = False

    def _prepare_control_plane(self, store, key):
        if store.voters() - store.running().keys():
            raise Failed("error execution phase check-etcd: etcd cluster is not healthy")
        shared = store.all("secrets").get("kube-system/kubeadm-certs", {})
        if shared.get("key") != key:
            raise Failed("error downloading certs: the Secret kubeadm-certs was not found")
        for path, text in shared["data"].items():
            self._write(path, text)
        self._pull()
        self._certificates.make(self._config)
        self._certificates.make_kubeconfigs(self._config, KUBECONFIGS)
        self._phase(["control-plane", "all"])

    def _join(self):
        self._preflight()
        discovery = json.loads(
            self._files.text(self._config.node["discovery"]["file"]["kubeConfigPath"])
        )
        cluster = discovery["clusters"][0]["cluster"]
        url = cluster["server"]
        token = discovery["users"][0]["user"]["token"].partition(".")[0]
        self._write(
            f"{PKI}/ca.crt", base64.b64decode(cluster["certificate-authority-data"]).decode()
        )
        store = self._store(url)
        if f"kube-system/bootstrap-token-{token}" not in store.all("secrets"):
            raise Failed("error execution phase preflight: the token is invalid")
        if (node := store.all("nodes").get(f"/{self._host.name}")) and controllers.is_ready(node):
            raise Failed(f"a Node with name {self._host.name} and status Ready already exists")
        self._read_cluster(store)
        control_plane = self._config.node.get("controlPlane")
        if control_plane:
            self._prepare_control_plane(store, control_plane["certificateKey"])
        pair = Certificates(self._server(url), None).client(f"system:node:{self._host.name}")
        self._give_kubelet_a_client(url, pair)
        self._start_kubelet()
        if control_plane:
            self._join_etcd()
        self._mark_node(control_plane)

    def _replace_static_pod(self, component):
        path = manifest(component)
        old = self._files.text(path)
        joined = ("--initial-cluster=", "--initial-cluster-state=")
        words = old.split() if component == ETCD else []
        new = self._manifest(
            component, dict(word[2:].split("=", 1) for word in words if word.startswith(joined))
        )
        if new == old:
            return
        self._write(
            f"{FOLDER}/tmp/kubeadm-backup-manifests-{self._world.now}/{component}.yaml", old
        )
        for name in [
            name for name in CERTIFICATES if component == API and not name.startswith(ETCD)
        ]:
            self._certificates.renew(name)
        self._write(path, new)
        try:
            self._await(
                lambda: (
                    self._host.is_ready(component) and self._host.processes[component].source == new
                ),
                component,
            )
        except Failed:
            self._write(path, old)
            raise

    def _upgrade(self, version):
        skipped = (self._options["skip-phases"] or "").split(",")
        self._read_cluster(self._store())
        self._config.set_version(version or self._config.version)
        if version and version != f"v{self._version}":
            raise Failed(f"[upgrade/version] FATAL: kubeadm is {self._version}, not {version}")
        if "control-plane" not in skipped and manifest(API) in self._files:
            for component in STATIC_PODS:
                self._replace_static_pod(component)
            if version:
                self._upload("kubeadm-config")
            servers = [
                host.processes[API] for host in self._world.hosts.values() if API in host.processes
            ]
            if all(f"v{server.version}" == self._config.version for server in servers):
                self._install_proxy()
        self._write_kubelet(flags=False)

    def _leave_etcd(self):
        """kubeadm only warns if this fails."""
        server = self._world.api_at(self._host, self._host.server_in("admin"))
        store = server and manifest(ETCD) in self._files and self._world.store_of(server)
        member = store and store.member_at(f"https://{self._host.address}:2380")
        if member and len(store.members) > 1:
            self._machine.acting()
            store.remove_member(member)

    def _reset(self):
        if not self._options["skip-phases"]:
            self._leave_etcd()
        self._machine.run("systemctl", "stop", KUBELET)
        for program in (*STATIC_PODS, PROXY):
            self._host.end(program)
        for folder in (f"{FOLDER}/manifests", PKI, "/var/lib/kubelet"):
            self._machine.acting()
            self._files.empty(folder)
        for name in (*KUBECONFIGS, "super-admin.conf", "kubelet.conf"):
            self._files.delete(f"{FOLDER}/{name}")
