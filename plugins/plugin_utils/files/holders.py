"""kubeadm's settings inside other tools' files: Cluster API's objects and kind's configuration."""

import re
from collections.abc import Iterator, Mapping

from ...module_utils.findings import Finding
from ..model.config import CLUSTER, INIT, JOIN, KINDS, KUBE_PROXY, SKIP_KUBE_PROXY, dig, plant
from ..model.located import Located, Path
from .document import Document, Patch, embedded

CLUSTER_API = "Cluster API"
KIND = "kind"
# Where each kind of object has its KubeadmConfigSpec.
_SPECS: Mapping[str, Path] = {
    "KubeadmControlPlane": ("spec", "kubeadmConfigSpec"),
    "KubeadmControlPlaneTemplate": ("spec", "template", "spec", "kubeadmConfigSpec"),
    "KubeadmConfig": ("spec",),
    "KubeadmConfigTemplate": ("spec", "template", "spec"),
}
_VERSIONS: tuple[Path, ...] = (
    ("spec", "version"),
    ("spec", "template", "spec", "version"),
    ("spec", "topology", "version"),
)


def _at(source: Located, *path: str) -> Located | None:
    if dig(source.value, *path) is None:
        return None
    for key in path:
        source = source.child(key)
    return source


def listed(source: Located, key: str) -> list[Located]:
    found = _at(source, key)
    return found.elements() if found and isinstance(found.value, list) else []


def is_cluster_api(source: Located) -> bool:
    return "cluster.x-k8s.io/" in str(dig(source.value, "apiVersion"))


def cluster_api_version(source: Located) -> str:
    """The Kubernetes version that an object of Cluster API states."""
    paths = _VERSIONS if is_cluster_api(source) else ()
    return next((str(version) for path in paths if (version := dig(source.value, *path))), "")


def cluster_api(source: Located) -> Iterator[Document]:
    spec = _SPECS.get(str(dig(source.value, "kind")))
    for kind in (KINDS[CLUSTER], KINDS[INIT], KINDS[JOIN]) if spec else ():
        body = _at(source, *spec or (), kind[0].lower() + kind[1:])
        if body and isinstance(body.value, dict):
            holder = source.place.line or 1
            version = cluster_api_version(source)
            yield Document(kind, "", body, holder=holder, tool=CLUSTER_API, version=version)


def is_kind(source: Located) -> bool:
    api = str(dig(source.value, "apiVersion"))
    return dig(source.value, "kind") == "Cluster" and api.startswith(
        ("kind.x-k8s.io/", "kind.sigs.k8s.io/")
    )


def _assembled(holder: Located, parts: Mapping[Path, Located | None]) -> Located:
    """A document whose values keep the lines that they have in their holder."""
    value: dict[str, object] = {}
    positions = {(): holder.place[1:]}
    for path, part in parts.items():
        if part:
            plant(value, path, part.value)
            positions |= {path[:length]: part.place[1:] for length in range(1, len(path) + 1)}
    return Located(value, (), positions)


def _runtime_config(source: Located) -> Located | None:
    apis = _at(source, "runtimeConfig")
    if not apis or not isinstance(apis.value, dict):
        return None
    return apis.holding(",".join(f"{api}={state}" for api, state in apis.value.items()))


def _merge_patch(body: Located) -> Patch:
    kind, api = (str(dig(body.value, key, default="")) for key in ("kind", "apiVersion"))
    return Patch(kind, api, (_at(body, "apiVersion") or body).place)


def _json_patch(entry: Located) -> Patch:
    parts = (dig(entry.value, key) for key in ("group", "version"))
    api = "/".join(str(part) for part in parts if part)
    place = (_at(entry, "version") or entry).place
    return Patch(str(dig(entry.value, "kind", default="")), api, place)


def kind(source: Located, rows: list[str], out: list[Finding]) -> Iterator[Document]:
    """kind's own fields as the documents that it makes of them, and then its patches."""
    nodes = listed(source, "nodes")
    tags = (re.search(r":(v\d+\.\d+\.\d+)", str(dig(node.value, "image"))) for node in nodes)
    version = next((tag[1] for tag in tags if tag), "")

    def fragment(section: str, body: Located) -> Document:
        return Document(
            KINDS[section], "", body, holder=source.place.line or 1, tool=KIND, version=version
        )

    cluster: dict[Path, Located | None] = {
        ("networking", "podSubnet"): _at(source, "networking", "podSubnet"),
        ("networking", "serviceSubnet"): _at(source, "networking", "serviceSubnet"),
        ("apiServer", "extraArgs", "runtime-config"): _runtime_config(source),
    }
    owners = (source, *nodes)
    texts = (patch for owner in owners for patch in listed(owner, "kubeadmConfigPatches"))
    bodies = [
        body
        for patch in texts
        if isinstance(patch.value, str)
        for body in embedded(patch, rows, out)
    ]
    entries = (entry for owner in owners for entry in listed(owner, "kubeadmConfigPatchesJSON6902"))
    yield fragment(CLUSTER, _assembled(source, cluster))._replace(
        gates=_at(source, "featureGates"),
        patches=(*map(_merge_patch, bodies), *map(_json_patch, entries)),
    )
    if (mode := _at(source, "networking", "kubeProxyMode")) and mode.value == "none":
        yield fragment(INIT, _assembled(source, {("skipPhases",): mode.holding([SKIP_KUBE_PROXY])}))
    elif mode:
        yield fragment(KUBE_PROXY, _assembled(source, {("mode",): mode}))
    sections = {name: section for section, name in KINDS.items()}
    for body in bodies:
        if section := sections.get(str(dig(body.value, "kind"))):
            fields = {key: value for key, value in body.value.items() if key != "metadata"}
            yield fragment(section, body.holding(fields))
