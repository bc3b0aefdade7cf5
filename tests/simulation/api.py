"""An API server: Kubernetes' verbs on the objects in etcd."""

import base64
import functools
import hashlib
import json
import re
import time
from urllib.parse import parse_qsl, unquote

from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kubernetes import catalogue
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from . import Unmodelled
from .host import KUBELET, PKI, PROXY, certificate, documents

_PATH = re.compile(
    r"/(?:api/v1|apis/[^/]+/[^/]+)(?:/namespaces/(?P<namespace>[^/]+))?"
    r"/(?P<resource>\w+)(?:/(?P<name>[^/]+)(?:/(?P<part>.+))?)?"
)
_RESOURCES = [
    "configmaps",
    "secrets",
    "nodes",
    "pods",
    "services",
    "events",
    "leases",
    "daemonsets",
    "deployments",
    "replicasets",
    "poddisruptionbudgets",
    "certificatesigningrequests",
    "mutatingwebhookconfigurations",
    "validatingwebhookconfigurations",
]


def timestamp(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def merged(target, patch):
    """A JSON merge patch."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value)
    return result


def key_of(found):
    return f"{found['metadata'].get('namespace', '')}/{found['metadata']['name']}"


def save(store, resource, found):
    """Store an object, with what the API server adds to it."""
    store.revision += 1
    about = {"generation": 1, **found["metadata"], "resourceVersion": str(store.revision)}
    if "name" not in about:
        about["name"] = f"{about['generateName']}{store.world.number()}"
    if "uid" not in about:
        about["uid"] = f"{store.world.number():013}-uid"
    found = {"spec": {}, "status": {"phase": "Pending"}, **found, "metadata": about}
    if resource == "pods":
        found["spec"] = {"restartPolicy": "Always", **found["spec"]}
    store.all(resource)[key_of(found)] = found
    if resource != "leases":
        store.world.stir()
    return found


def delete(store, resource, key):
    found = store.all(resource).pop(key)
    # A pod is gone only once its kubelet has ended it.
    host = store.world.hosts.get(found["spec"].get("nodeName"))
    if (
        host
        and PROXY in host.processes
        and host.processes[PROXY].source == found["metadata"]["uid"]
    ):
        host.end(PROXY)
    store.revision += 1
    store.world.stir()


def _field(found, path):
    for part in path.split("."):
        found = found.get(part, {})
    return found or ""


def _is_selected(found, query):
    labels = found["metadata"].get("labels", {})
    if among := re.fullmatch(r"(\S+) in \((.*)\)", query.get("labelSelector", "")):
        return labels.get(among[1]) in among[2].split(",")
    for kind in ("labelSelector", "fieldSelector"):
        for term in filter(None, query.get(kind, "").split(",")):
            name, sign, wanted = re.fullmatch(r"([\w./-]+)(!?=)?([^=]*)", term).groups()
            has = labels.get(name) if kind == "labelSelector" else _field(found, name)
            if not (has is not None if not sign else (has == wanted) == (sign == "=")):
                return False
    return True


def _page(items, query):
    start = int(query.get("continue", 0))
    end = start + int(query.get("limit", len(items)))
    return {"items": items[start:end], "metadata": {"continue": str(end) if items[end:] else ""}}


@functools.cache
def _metrics(component, version, given):
    minor = tuple(map(int, version.split(".")[:2]))
    gates = catalogue.in_effect(minor, component, dict(given))
    lines = [f'kubernetes_feature_enabled{{name="{name}"}} {int(on)}' for name, on in gates.items()]
    return "\n".join([f'kubernetes_build_info{{git_version="v{version}"}} 1', *lines, ""]).encode()


def of_component(component, process, path):
    """What every component serves about itself."""
    if path == "/metrics":
        return 200, _metrics(component, process.version, tuple(process.gates.items()))
    if path == "/configz":
        return 200, {"config": documents(process.config)[0]}
    if path in ("/healthz", "/readyz", "/livez", "/version"):
        return 200, {}
    raise Unmodelled(f"{component} has no {path}")


def _token(store, seconds):
    host = next(iter(store.running().values()))
    key = certificate(host.files.text(f"{PKI}/sa.pub")).public_key()
    digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))
    key_id = base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
    parts = ({"kid": key_id}, {"exp": store.world.now + seconds}, {})
    return ".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in parts)


class Server:
    def __init__(self, store, process):
        self._store = store
        self._process = process

    def _can_read(self, found):
        return "storedWith" not in found or tuple(found["storedWith"]) in self._process.keys

    def save(self, resource, found):
        if resource == "secrets":
            data = {
                name: base64.b64encode(text.encode()).decode()
                for name, text in found.get("stringData", {}).items()
            }
            found = {"data": data} | found | {"storedWith": self._process.keys[0]}
        return save(self._store, resource, found)

    def _of_kubelet(self, name, path):
        host = self._store.world.hosts[name]
        if not host.is_ready(KUBELET):
            return 503, {"message": "connection refused"}
        return of_component(KUBELET, host.processes[KUBELET], path)

    def _collection(self, method, resource, namespace, query, body):
        objects = self._store.all(resource)
        if method == "POST":
            about = body["metadata"] | ({"namespace": namespace} if namespace else {})
            about = {name: value for name, value in about.items() if value is not None}
            if f"{namespace}/{about.get('name')}" in objects:
                return 409, {"message": "it already exists"}
            return 201, body if "dryRun" in query else self.save(
                resource, body | {"metadata": about}
            )
        chosen = {
            key: found
            for key, found in objects.items()
            if (not namespace or key.startswith(f"{namespace}/")) and _is_selected(found, query)
        }
        if not all(map(self._can_read, chosen.values())):
            return 500, {"message": "no matching key was found"}
        for key in chosen if method == "DELETE" else ():
            delete(self._store, resource, key)
        return 200, _page(list(chosen.values()), query)

    def _object(self, method, resource, key, body):
        found = self._store.all(resource).get(key)
        if not found:
            return 404, {"message": f"{resource} {key} not found"}
        if not self._can_read(found):
            return 500, {"message": "no matching key was found"}
        if method == "DELETE":
            delete(self._store, resource, key)
        elif method == "PATCH":
            current = found["metadata"]["resourceVersion"]
            if body.get("metadata", {}).get("resourceVersion") not in (None, current):
                return 409, {"message": "the object has been modified"}
            found = self.save(resource, merged(found, body))
        elif method != "GET":
            raise Unmodelled(f"{method} {resource}")
        return 200, found

    def answer(self, method, path, query, body):
        """Return the status and the body."""
        if path.endswith("/apiservices"):
            return 200, {"items": [{"spec": {"version": "v1"}}]}
        if path in ("/api", "/api/v1", "/openid/v1/jwks"):
            return 200, {}
        if path.endswith("/serviceaccounts/default/token"):
            return 201, {
                "status": {"token": _token(self._store, body["spec"]["expirationSeconds"])}
            }
        if not (match := _PATH.fullmatch(path)):
            return of_component("kube-apiserver", self._process, path)
        namespace, resource, name, part = (unquote(own or "") for own in match.groups())
        if resource == "nodes" and part.startswith("proxy/"):
            return self._of_kubelet(name, part.removeprefix("proxy"))
        if resource not in _RESOURCES or part:
            raise Unmodelled(f"{method} {path}")
        if name:
            return self._object(method, resource, f"{namespace}/{name}", body)
        return self._collection(method, resource, namespace, dict(parse_qsl(query)), body)
