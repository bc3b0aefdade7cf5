"""A valid kubeadm file, and the values that the differential test puts into it.

No value is labelled: the binaries say which are wrong. Faults that show only once a component has
reached its peers are not among them, since nothing is reached here.
"""

# ruff: noqa: E501
import copy
import random

from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kubernetes import schemas
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.rules.flag_values import (
    CONTROLLER_ALIASES,
)

SECTIONS = {
    "kube-apiserver": "apiServer",
    "kube-controller-manager": "controllerManager",
    "kube-scheduler": "scheduler",
}
TOKEN = "k3x9q1.m4n5b6v7c8x9z0a1"


def split(text):
    return text.split(" | ")


NAMES = split("a.example | A.example | a_b | a..b | a. | *.a.example | *a |  a | 192.0.2.7 | fd00::7 | [fd00::7] | a:443 | https://a | a/b | -a | 1 | 192.000.002.007")  # fmt: skip
ENDPOINTS = [*NAMES, *split("a:0 | a:65536 | a:x | a: | :6443 | [fd00::7]:6443 | a:1:2 | a:6443/")]
ADDRESSES = split("192.0.2.9 | 192.0.2.256 | 192.0.2.9/24 | 192.0.2.9:6443 | host | 169.254.0.1 | 224.0.0.1")  # fmt: skip
PATHS = split("/srv/a | srv/a | ~/a | ./a | /srv/a.crt")
REPOSITORIES = split("a.example/b | a.example:5000/b | https://a.example | a.example/ | A.example/b | a.example/B | a_b | a.example/b:1 | localhost")  # fmt: skip
SUBNETS = split("10.32.0.0/16 | 10.32.0.1/16 | 10.32.0.0 | 10.32.0.0/33 | 10.32.0.0/29 | 12.0.0.0/7 | 10.32.0.0/16,fd00:9::/108 | 10.32.0.0/16, fd00:9::/108 | 10.32.0.0/16,10.33.0.0/16 | fd00:9::/108,10.32.0.0/16")  # fmt: skip
TOKENS = [TOKEN, TOKEN.upper(), TOKEN[:-1], TOKEN.replace(".", ":"), f"{TOKEN} "]
KEYS = ["ab" * 32, "AB" * 32, "ab" * 16, "xy" * 32, "a" * 63]
PORTS = [0, 443, -1, 65535, 65536]
EXTERNAL = {
    "endpoints": ["https://192.0.2.3:2379"],
    "caFile": "/a",
    "certFile": "/b",
    "keyFile": "/c",
}
NODE = {
    "nodeRegistration.name": NAMES,
    "nodeRegistration.criSocket": split("unix:///run/a.sock | /run/a.sock | tcp://a:1 | unix://run/a.sock"),
    "nodeRegistration.imagePullPolicy": split("Always | always | Never | IfMissing"),
}  # fmt: skip
FIELDS = {
    "ClusterConfiguration": {
        "controlPlaneEndpoint": ENDPOINTS,
        "apiServer.certSANs": [[name] for name in (*NAMES, "", None)],
        "etcd.local.peerCertSANs": [[name] for name in NAMES],
        "etcd.local.dataDir": PATHS,
        "etcd.local.imageRepository": REPOSITORIES,
        "etcd": [
            {"external": EXTERNAL, "local": {}},
            *({"external": EXTERNAL | {name: value}} for name in ("caFile", "keyFile") for value in ("", "a", "/d")),
            *({"external": base | {"endpoints": [url]}} for base in ({}, EXTERNAL) for url in ("http://a:1", "192.0.2.3:2379", "a")),
        ],
        "certificatesDir": PATHS,
        "imageRepository": REPOSITORIES,
        "dns.imageRepository": REPOSITORIES,
        "networking.dnsDomain": NAMES,
        "networking.podSubnet": SUBNETS,
        "networking.serviceSubnet": SUBNETS[:-1],
        "encryptionAlgorithm": split("RSA-4096 | RSA | ECDSA-P256 | ECDSA-P384 | rsa-2048"),
        "certificateValidityPeriod": split("8760h | 365d | 1y | 10"),
    },
    "InitConfiguration": {
        **NODE,
        "localAPIEndpoint.advertiseAddress": ADDRESSES,
        "localAPIEndpoint.bindPort": PORTS,
        "certificateKey": KEYS,
        "bootstrapTokens": [
            *([{"token": token}] for token in TOKENS),
            *([{"token": TOKEN, "usages": usages}] for usages in (["signing"], ["authentication"], ["auth"])),
            *([{"token": TOKEN, "groups": [group]}] for group in ("system:bootstrappers:a", "system:masters")),
            [{"token": TOKEN, "ttl": "1h", "expires": "2099-01-01T00:00:00Z"}],
        ],
    },
    "JoinConfiguration": {
        **NODE,
        "caCertPath": PATHS,
        "controlPlane.certificateKey": KEYS,
        "controlPlane.localAPIEndpoint.bindPort": PORTS,
        "discovery": [{}, {"file": {"kubeConfigPath": "https://a/b"}}, {"file": {"kubeConfigPath": "http://a/b"}}],
        "discovery.file": [{"kubeConfigPath": "https://a/b"}],
        "discovery.tlsBootstrapToken": TOKENS,
        "discovery.bootstrapToken.token": [*TOKENS, ""],
        "discovery.bootstrapToken.apiServerEndpoint": [*ENDPOINTS, ""],
        "discovery.bootstrapToken.caCertHashes": [[]],
    },
}  # fmt: skip
BY_TYPE = {
    "bool": split("true | false | True | yes | on | 1 |  | enabled"),
    "int": split("1 | 0 | -1 | 30 | 0x10 | 08 | 1.5 | 100M | 1e3 | 70000 | 5s | 1_000 | "),
    "int32": split("1 | 0 | -1 | 30 | 1.5 | 1k | 3000000000"),
    "float": split("0.01 | 1 | -1 | 1e-2 | 1% | 0,5"),
    "float32": split("5 | 0.5 | fast"),
    "duration": split("30s | 1h30m | 0 | 1.5h | 60 | 7d | -5s | 1 h | 5M | 5min"),
    "ip": split("0.0.0.0 | localhost | 0.0.0.0:1 | 0.0.0.0/0"),
    "portRange": split("20000-22767 | 80-32767 | 32767-30000 | 30000:32767 | 1-65536 | 30000+100"),
    "Level": split("2 | -1 | debug"),
    "pattern=N,...": split("a=1 | a | a=b"),
    "namedCertKey": ["a.crt"],
}
REQUIRED_CIPHER = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"
SERVING = {
    "tls-min-version": split("VersionTLS12 | VersionTLS13 | TLS1.2 | 1.3 | versiontls12 | "),
    "tls-cipher-suites": [
        REQUIRED_CIPHER + more
        for more in split(" | ,TLS_AES_256_GCM_SHA384 | , TLS_AES_256_GCM_SHA384 | , | ,AES128-SHA | ,TLS_RSA_WITH_AES_256_CBC_SHA256")
    ],
    "logging-format": split("json | text | JSON | logfmt"),
    "show-hidden-metrics-for-version": split("1.31 | 1.33 | v1.33 | 1.20"),
    "requestheader-allowed-names": split("a,b | a,,b | "),
}  # fmt: skip
BY_NAME = {
    "kube-apiserver": {
        **SERVING,
        "enable-admission-plugins": split("NodeRestriction,AlwaysPullImages | NodeRestriction, PodSecurity | PodSecurityPolicy | nodeRestriction | NodeRestriction, | EventRateLimit | ImagePolicyWebhook | PodTopologyLabels | PodNodeSelector | \"NodeRestriction\" | 'NodeRestriction' | "),
        "disable-admission-plugins": split("DefaultStorageClass | NodeRestriction | Nope"),
        "admission-control": ["NodeRestriction"],
        "authorization-mode": split("Node,RBAC | RBAC | AlwaysAllow | rbac | Node, RBAC | Node,RBAC,Webhook | ABAC | RBAC,RBAC"),
        "audit-log-format": split("legacy | text | JSON"),
        "audit-log-mode": split("batch | blocking-strict | async"),
        "audit-webhook-mode": split("blocking | async"),
        "audit-log-version": split("audit.k8s.io/v1 | audit.k8s.io/v1beta1"),
        "endpoint-reconciler-type": split("none | lease | leases"),
        "storage-backend": split("etcd3 | etcd2"),
        "storage-media-type": split("application/json | json"),
        "oidc-issuer-url": split("https://a.example/b | http://a.example | a.example | https://a.example?b | "),
        "oidc-client-id": split("b | "),
        "oidc-username-claim": split("email | "),
        "oidc-signing-algs": split("ES256 | HS256 | RS256,none"),
        "oidc-required-claim": split("a=b | a"),
        "runtime-config": split("api/all=true | api/all | batch/v1=yes | batch/v2alpha1=true | api/beta=no | apps/v1=false"),
        "service-account-issuer": split("https://a.example | a | "),
        "service-account-jwks-uri": split("https://a/b | http://a/b"),
        "service-account-max-token-expiration": split("24h | 10m"),
        "service-cluster-ip-range": split("10.32.0.0/16 | 10.32.0.0 | fd00:9::/108"),
        "etcd-servers-overrides": split("/events#https://a:1 | events#https://a:1 | /events"),
        "watch-cache-sizes": split("secrets#0 | secrets=0 | secrets#-1"),
        "cors-allowed-origins": split("^https://a$ | .* | https://a.example | *"),
        "strict-transport-security-directives": split("max-age=1,preload | max-age | always"),
        "kubelet-preferred-address-types": split("InternalIP,Hostname | InternalIp"),
        "goaway-chance": split("0.001 | 0.1"),
        "kubernetes-service-node-port": split("30443 | 443"),
    },
    "kube-controller-manager": {
        **SERVING,
        "controllers": [",".join(CONTROLLER_ALIASES), *split("*,-ttl | *,bootstrap-signer-controller | *,bootstrap-signer | *, tokencleaner | all")],
        "cloud-provider": split("external | aws | "),
        "leader-elect-resource-lock": split("leases | endpoints | configmapsleases"),
        "leader-elect-lease-duration": split("60s | 10s | 0s"),
        "leader-elect-renew-deadline": split("5s | 20s | 2s"),
        "cluster-signing-kubelet-client-cert-file": ["/a"],
        "max-endpoints-per-slice": split("500 | 5000"),
    },
    "kube-scheduler": SERVING,
}  # fmt: skip
# The first two end the program. The others can show their faults only after it has reached its peers.
UNTOUCHED = ("help", "version", "leader-elect", "node-cidr-mask-size", "allocate-node-cidrs")


def valid(version, kind, pki):
    api = {"apiVersion": "kubeadm.k8s.io/v1beta4"}
    node = {"name": "cp1", "criSocket": "unix:///run/containerd/containerd.sock"}
    endpoint = {"advertiseAddress": "192.0.2.11"}
    if kind == "JoinConfiguration":
        token = {
            "apiServerEndpoint": "a:6443",
            "token": TOKEN,
            "caCertHashes": [f"sha256:{KEYS[0]}"],
        }
        body = {
            "discovery": {"bootstrapToken": token},
            "controlPlane": {"localAPIEndpoint": endpoint},
        }
        return {kind: api | {"kind": kind, "nodeRegistration": node} | body}
    cluster = {"kubernetesVersion": f"v{version}", "certificatesDir": str(pki)}
    cluster["networking"] = {"podSubnet": "10.244.0.0/16"}
    return {
        "InitConfiguration": api | {"kind": "InitConfiguration", "nodeRegistration": node, "localAPIEndpoint": endpoint},
        "ClusterConfiguration": api | {"kind": "ClusterConfiguration"} | cluster,
    }  # fmt: skip


def field_mutations(version, pki):
    """Each is a title, no component, and the documents."""
    for kind, fields in FIELDS.items():
        for path, values in fields.items():
            for value in values:
                documents = valid(version, kind, pki)
                *above, last = path.split(".")
                parent = documents[kind]
                for key in above:
                    parent = parent.setdefault(key, {})
                parent[last] = copy.deepcopy(value)
                yield f"{kind}.{path}: {value!r}", None, list(documents.values())


def flag_mutations(version, minor, pki, by_name):
    """Each is a title, the component to start, and the documents."""
    for component, section in SECTIONS.items():
        typed = schemas.flag_types(minor, component).items()
        by_type = {f: BY_TYPE.get(kind, ()) for f, kind in typed if not f.startswith(UNTOUCHED)}
        for flag, values in (BY_NAME[component] if by_name else by_type).items():
            for value in values:
                given = {}
                if flag.startswith("audit-log-"):
                    given = {"audit-log-path": "-", "audit-policy-file": f"{pki}/policy.yaml"}
                elif flag.startswith("oidc-"):
                    given = {"oidc-issuer-url": "https://a.example", "oidc-client-id": "a"}
                documents = valid(version, "ClusterConfiguration", pki)
                listed = [{"name": n, "value": v} for n, v in (given | {flag: value}).items()]
                documents["ClusterConfiguration"][section] = {"extraArgs": listed}
                yield f"{component} --{flag}={value!r}", component, list(documents.values())


def sample(version, minor, pki, seed, count):
    """As many of kubeadm's fields, of flags by their names, and of flags by their types."""
    chance = random.Random(f"{seed} {version}")
    pools = (
        list(field_mutations(version, pki)),
        list(flag_mutations(version, minor, pki, by_name=True)),
        list(flag_mutations(version, minor, pki, by_name=False)),
    )
    return [one for pool in pools for one in chance.sample(pool, min(count, len(pool)))]
