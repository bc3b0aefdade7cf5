"""What the kubelets report, and what the controller manager and the scheduler do."""

import re
from collections import defaultdict

from .api import delete, key_of, merged, save, timestamp
from .host import KUBELET, PROXY

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"
_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
# How long a node stays Ready after its kubelet has fallen silent.
GRACE = 40
# How often a kubelet brings a pod's volumes up to date.
_SYNC = 60


def _update(store, resource, found, patch):
    if (changed := merged(found, patch)) != found:
        save(store, resource, changed)


def is_ready(found):
    return any(own["status"] == "True" for own in found["status"].get("conditions", ()))


def _report_node(store, host):
    kubelet = host.processes[KUBELET]
    labels = {"kubernetes.io/hostname": host.name, "kubernetes.io/os": "linux"}
    node = store.all("nodes").get(f"/{host.name}")
    # A kubelet registers only when it starts.
    if not node and store.world.registered.get(host.name) != kubelet.pid:
        node = save(store, "nodes", {"metadata": {"name": host.name, "labels": labels}})
    store.world.registered[host.name] = kubelet.pid
    if node:
        ready = {
            "type": "Ready",
            "status": "True",
            "lastHeartbeatTime": timestamp(kubelet.started + 1),
        }
        status = {
            "addresses": [{"type": "InternalIP", "address": host.address}],
            "conditions": [ready],
            "nodeInfo": {
                "kubeletVersion": f"v{kubelet.version}",
                "containerRuntimeVersion": f"containerd://{host.packages['containerd']}",
            },
        }
        _update(store, "nodes", node, {"status": status})


def _run_proxy(store, host, pods):
    pod = next((pod for pod in pods if pod["metadata"]["name"].startswith(PROXY)), None)
    process = host.processes.get(PROXY)
    if process and (not pod or process.source != pod["metadata"]["uid"]):
        host.end(PROXY)
    elif pod and not process:
        data = store.all("configmaps")[f"kube-system/{PROXY}"]["data"]
        host.begin(
            PROXY,
            ["/usr/local/bin/kube-proxy", "--config=/var/lib/kube-proxy/config.conf"],
            version=pod["spec"]["containers"][0]["image"].rpartition(":v")[2],
            source=pod["metadata"]["uid"],
            config=host.cached_configmap or data["config.conf"],
            outdated_at=store.world.now + _SYNC if host.cached_configmap else 0,
            server=re.search(r"server: (\S+)", data["kubeconfig.conf"])[1],
        )
        host.cached_configmap = ""


def pods_by_node(store):
    found = defaultdict(list)
    for pod in store.all("pods").values():
        found[pod["spec"].get("nodeName")].append(pod)
    return found


def _run_pods(store, host, pods):
    _run_proxy(store, host, pods)
    for pod in pods:
        if pod["status"].get("boot") == host.boots and is_ready(pod):
            continue
        started = {"running": {"startedAt": timestamp(store.world.now)}}
        status = {
            "phase": "Running",
            "boot": host.boots,
            "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": [{"state": started, "restartCount": host.boots}],
            "podIPs": [{"ip": host.pod_address}],
        }
        _update(store, "pods", pod, {"status": status})
        if "lockstep.kubeadm/probe" in pod["metadata"]["labels"]:
            process = f"/proc/{store.world.number()}"
            host.files.put(f"{process}/cgroup", pod["metadata"]["uid"])
            host.files.link(f"{process}/ns/net", "net:[pod]")


def report(store, host, pods):
    """One turn of a kubelet that reaches the API."""
    _report_node(store, host)
    _run_pods(store, host, pods)


def _tend_nodes(store):
    world = store.world
    for node in list(store.all("nodes").values()):
        name = node["metadata"]["name"]
        taints = [taint for taint in node["spec"].get("taints", ()) if taint != _CORDON]
        taints += [_CORDON] if node["spec"].get("unschedulable") else []
        patch = {"spec": {"taints": taints or None}}
        if world.now - world.silent_since.get(name, world.now) >= GRACE:
            patch["status"] = {
                "conditions": [{"type": "Ready", "status": "Unknown", "message": "silent"}]
            }
        _update(store, "nodes", node, patch)
    for key, pod in list(store.all("pods").items()):
        node = store.all("nodes").get(f"/{pod['spec']['nodeName']}")
        if not node:
            delete(store, "pods", key)
        elif not is_ready(node):
            _update(store, "pods", pod, {"status": {"conditions": []}})


def pods_of(store, owner):
    uid = owner["metadata"]["uid"]
    pods = store.all("pods").values()
    return [
        pod for pod in pods if pod["metadata"].get("ownerReferences", [{}])[0].get("uid") == uid
    ]


def _make_pod(store, owner, kind, node):
    template = owner["spec"]["template"]
    about = owner["metadata"]
    reference = {
        "apiVersion": "apps/v1",
        "kind": kind,
        "name": about["name"],
        "uid": about["uid"],
        "controller": True,
    }
    metadata = {
        "namespace": about["namespace"],
        "generateName": f"{about['name']}-",
        "labels": template["metadata"]["labels"],
        "ownerReferences": [reference],
    }
    containers = [{"name": about["name"], "image": template["spec"]["containers"][0]["image"]}]
    spec = {"containers": containers, "nodeName": node, "tolerations": [{"operator": "Exists"}]}
    save(store, "pods", {"metadata": metadata, "spec": spec})


def _tend_daemon_set(store, owner):
    image = owner["spec"]["template"]["spec"]["containers"][0]["image"]
    pods = {pod["spec"]["nodeName"]: pod for pod in pods_of(store, owner)}
    for key in store.all("nodes"):
        if not (pod := pods.get(key[1:])):
            _make_pod(store, owner, "DaemonSet", key[1:])
        elif pod["spec"]["containers"][0]["image"] != image:
            delete(store, "pods", key_of(pod))
    count = len(store.all("nodes"))
    status = {
        "observedGeneration": 1,
        "desiredNumberScheduled": count,
        "currentNumberScheduled": count,
    }
    _update(store, "daemonsets", owner, {"status": status})


def _tend_replica_set(store, owner):
    """Its budget has the same name."""
    pods = pods_of(store, owner)
    taken = [pod["spec"]["nodeName"] for pod in pods]
    nodes = store.all("nodes").values()
    free = [
        n["metadata"]["name"] for n in nodes if is_ready(n) and not n["spec"].get("unschedulable")
    ]
    if free and len(pods) < owner["spec"]["replicas"]:
        _make_pod(store, owner, "ReplicaSet", min(reversed(free), key=taken.count))
    status = {
        "currentHealthy": sum(map(is_ready, pods)),
        "desiredHealthy": 1,
        "expectedPods": owner["spec"]["replicas"],
    }
    _update(
        store,
        "poddisruptionbudgets",
        store.all("poddisruptionbudgets")[key_of(owner)],
        {"status": status},
    )


def manage(store):
    """One turn of a controller manager that reaches the API."""
    _tend_nodes(store)
    for owner in list(store.all("daemonsets").values()):
        _tend_daemon_set(store, owner)
    for owner in list(store.all("replicasets").values()):
        _tend_replica_set(store, owner)


def add_workload(server):
    """Two replicas, with a budget that wants one."""
    about = {"namespace": "default", "name": "web"}
    labels = {"app": "web"}
    selector = {"matchLabels": labels}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"image": "web"}]}}
    server.save("poddisruptionbudgets", {"metadata": about, "spec": {"selector": selector}})
    server.save(
        "replicasets",
        {"metadata": about, "spec": {"replicas": 2, "selector": selector, "template": template}},
    )
