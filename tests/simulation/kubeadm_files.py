"""The texts that kubeadm makes of a configuration, as far as Lockstep reads them."""

import base64
import functools
import json

import yaml

from .api import merged
from .host import API, ETCD, FOLDER, KUBELET, PKI, PROXY, documents

ETCD_TAG = "3.5.16-0"
_KUBELET_DEFAULTS = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "authentication": {"x509": {"clientCAFile": f"{PKI}/ca.crt"}},
    "cgroupDriver": "systemd",
    "healthzBindAddress": "127.0.0.1",
    "healthzPort": 10248,
    "rotateCertificates": True,
    "staticPodPath": f"{FOLDER}/manifests",
}
_PROXY_DEFAULTS = {
    "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
    "kind": "KubeProxyConfiguration",
    "bindAddress": "0.0.0.0",
}
_SECTIONS = {
    API: "apiServer",
    "kube-controller-manager": "controllerManager",
    "kube-scheduler": "scheduler",
}
_PROBES = {
    ETCD: (2381, "/health", "HTTP"),
    API: (6443, "/readyz", "HTTPS"),
    "kube-controller-manager": (10257, "/healthz", "HTTPS"),
    "kube-scheduler": (10259, "/readyz", "HTTPS"),
}


@functools.cache
def _dump(text):
    return yaml.dump(json.loads(text), Dumper=yaml.CSafeDumper, width=10_000)


def dump(document):
    return _dump(json.dumps(document))


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def kubeconfig(server, ca, user):
    cluster = {"certificate-authority-data": encoded(ca), "server": server}
    return dump({"clusters": [{"cluster": cluster}], "kind": "Config", "users": [{"user": user}]})


def _default_flags(component, name, address, cluster):
    if component == ETCD:
        return {
            "advertise-client-urls": f"https://{address}:2379",
            "cert-file": f"{PKI}/etcd/server.crt",
            "data-dir": "/var/lib/etcd",
            "initial-advertise-peer-urls": f"https://{address}:2380",
            "initial-cluster": f"{name}=https://{address}:2380",
            "listen-client-urls": f"https://127.0.0.1:2379,https://{address}:2379",
            "listen-metrics-urls": "http://127.0.0.1:2381",
            "listen-peer-urls": f"https://{address}:2380",
            "name": name,
            "peer-cert-file": f"{PKI}/etcd/peer.crt",
        }
    if component == API:
        return {
            "advertise-address": address,
            "allow-privileged": "true",
            "authorization-mode": "Node,RBAC",
            "client-ca-file": f"{PKI}/ca.crt",
            "enable-admission-plugins": "NodeRestriction",
            "enable-bootstrap-token-auth": "true",
            "etcd-cafile": f"{PKI}/etcd/ca.crt",
            "etcd-certfile": f"{PKI}/apiserver-etcd-client.crt",
            "etcd-keyfile": f"{PKI}/apiserver-etcd-client.key",
            "etcd-servers": "https://127.0.0.1:2379",
            "kubelet-preferred-address-types": "InternalIP,ExternalIP,Hostname",
            "secure-port": "6443",
            "service-account-issuer": "https://kubernetes.default.svc.cluster.local",
            "service-account-key-file": f"{PKI}/sa.pub",
            "service-account-signing-key-file": f"{PKI}/sa.key",
            "service-cluster-ip-range": cluster["networking"]["serviceSubnet"],
            "tls-cert-file": f"{PKI}/apiserver.crt",
            "tls-private-key-file": f"{PKI}/apiserver.key",
        }
    flags = {
        "bind-address": "127.0.0.1",
        "kubeconfig": f"{FOLDER}/{component.removeprefix('kube-')}.conf",
        "leader-elect": "true",
    }
    if component == "kube-controller-manager":
        flags["controllers"] = "*,bootstrapsigner,tokencleaner"
        flags["use-service-account-credentials"] = "true"
    return flags


class Config:
    """A kubeadm file, or a node's file together with the cluster's ConfigMaps."""

    def __init__(self, *texts):
        kinds = {document["kind"]: document for text in texts for document in documents(text)}
        self.node = kinds.get("JoinConfiguration") or kinds.get("InitConfiguration", {})
        networking = {"dnsDomain": "cluster.local", "serviceSubnet": "10.96.0.0/12"}
        defaults = {
            "certificatesDir": PKI,
            "imageRepository": "registry.k8s.io",
            "networking": networking,
        }
        self.cluster = merged(defaults, kinds.get("ClusterConfiguration", {}))
        self.kubelet = merged(_KUBELET_DEFAULTS, kinds.get("KubeletConfiguration", {}))
        self.proxy = merged(_PROXY_DEFAULTS, kinds.get("KubeProxyConfiguration", {}))
        self.set_version(self.cluster.get("kubernetesVersion", ""))

    def set_version(self, version):
        self.version = f"v{version.lstrip('v')}"
        self.cluster["kubernetesVersion"] = self.version

    def endpoint(self, address):
        return f"https://{self.cluster.get('controlPlaneEndpoint') or f'{address}:6443'}"

    def section(self, component):
        if component == ETCD:
            return self.cluster.get(ETCD, {}).get("local", {})
        return self.cluster.get(_SECTIONS[component], {})

    def image(self, component):
        tags = {ETCD: self.section(ETCD).get("imageTag", ETCD_TAG), "pause": "3.10"}
        return f"{self.cluster['imageRepository']}/{component}:{tags.get(component, self.version)}"

    def images(self):
        return [self.image(component) for component in (*_PROBES, PROXY, "pause")]

    def manifest(self, component, name, address, more=None):
        section = self.section(component)
        flags = _default_flags(component, name, address, self.cluster) | (more or {})
        flags |= {flag["name"]: flag["value"] for flag in section.get("extraArgs", ())}
        volumes = [
            {"name": "k8s-certs", "hostPath": PKI, "mountPath": PKI},
            *section.get("extraVolumes", ()),
        ]
        port, path, scheme = _PROBES[component]
        probe = {
            "host": address if component == API else "127.0.0.1",
            "path": path,
            "port": port,
            "scheme": scheme,
        }
        container = {
            "command": [component, *(f"--{flag}={value}" for flag, value in sorted(flags.items()))],
            "image": self.image(component),
            "name": component,
            "readinessProbe": {"httpGet": probe},
            "volumeMounts": [
                {"mountPath": own["mountPath"], "name": own["name"]} for own in volumes
            ],
        }
        spec = {
            "containers": [container],
            "volumes": [
                {"hostPath": {"path": own["hostPath"]}, "name": own["name"]} for own in volumes
            ],
        }
        metadata = {"name": component, "namespace": "kube-system"}
        return dump({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})

    def kubelet_file(self, patches=()):
        return dump(
            functools.reduce(merged, (documents(text)[0] for text in patches), self.kubelet)
        )

    def kubelet_flags(self):
        registration = self.node["nodeRegistration"]
        flags = [f"--container-runtime-endpoint={registration['criSocket']}"]
        flags += [
            f"--{own['name']}={own['value']}" for own in registration.get("kubeletExtraArgs", ())
        ]
        return f'KUBELET_KUBEADM_ARGS="{" ".join(flags)}"\n'

    def configmaps(self, address):
        return {
            "kubeadm-config": {"ClusterConfiguration": dump(self.cluster)},
            "kubelet-config": {KUBELET: dump(self.kubelet)},
            PROXY: {
                "config.conf": dump(self.proxy).strip(),
                "kubeconfig.conf": f"    server: {self.endpoint(address)}",
            },
        }
