"""A real TLS webhook behind real API servers: healthy, and broken in each way.

The API server does the calling. Only the kubelet's end of the port-forward is simulated.
"""

import contextlib
import io
import json
import re
import socket
import threading
from urllib.parse import parse_qsl, urlsplit

import pytest
import webhook
import wire
import yaml
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.client import ApiError, Client
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kube.client import connect
from ansible_collections.lockstep.kubeadm.tools import pki
from control_plane import SERVICES, encoded, free_port, until
from support import lockstep, report

CA, OLD_CA = pki.issue("CN=spark-ca"), pki.issue("CN=old-ca", days=-1)
ADMITTED, REFUSED = "So pods are admitted unchanged", "So pods are refused"
# How each webhook is broken, and the code and the words that must name it.
BROKEN = {
    "no-service": ({"service": False}, "webhook-no-endpoints", "default/no-service does not exist"),
    "no-pods": ({"listens": False, "ready": None}, "webhook-no-endpoints", "no ready endpoint (none at all)"),
    "not-ready": ({"listens": False, "ready": False}, "webhook-no-endpoints", "no ready endpoint (1 not ready)"),
    "service-port": ({"asks": 1}, "webhook-unreachable", "names port 1 of the Service"),
    "target-port": ({"listens": False}, "webhook-unreachable", "nothing listens on port"),
    "plain-http": ({"tls": False}, "webhook-unreachable", "does not speak TLS"),
    "no-bundle": ({"bundle": ""}, "webhook-ca", "has no caBundle"),
    "bundle-twice": ({"bundle": encoded(CA.pem)}, "webhook-ca", "holds no certificate"),
    "bundle-expired": ({"bundle": OLD_CA.pem, "signer": OLD_CA}, "webhook-ca", "caBundle expired on"),
    "other-signer": ({"signer": pki.issue("CN=new-ca")}, "webhook-ca", "signed by CN=new-ca"),
    "same-name-signer": ({"signer": pki.issue("CN=spark-ca")}, "webhook-ca", "signed by CN=spark-ca"),
    "expired": ({"days": -1}, "webhook-ca", "of the pod expired expired on"),
    "other-name": ({"names": ["spark.old.svc"]}, "webhook-ca", "is for spark.old.svc, not for other-name.default.svc"),
    "common-name": ({"names": []}, "webhook-ca", "is for no alternative name"),
    "proxied": ({"namespace": "kube-public"}, "webhook-proxy", "to the proxy http://127.0.0.1"),
}  # fmt: skip


class Kubelet(wire.Handler):
    addresses: dict[str, str] = {}  # noqa: RUF012

    def do_GET(self):
        url = urlsplit(self.path)
        address = self.addresses.get(url.path.split("/")[3], "127.0.0.1")
        port = int(dict(parse_qsl(url.query))["port"])
        self.forward(port, lambda: socket.create_connection((address, port)))


def api_pod(server, node):
    """What a kubelet would publish of the server's static pod."""
    env = [{"name": name, "value": value} for name, value in server.env.items()]
    container = {"name": "kube-apiserver", "image": "x", "command": server.flags, "env": env}
    metadata = {
        "name": f"kube-apiserver-{node}",
        "namespace": "kube-system",
        "labels": {"component": "kube-apiserver"},
        "annotations": {"kubernetes.io/config.mirror": "0"},
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": node, "containers": [container]}}  # fmt: skip


class World:
    def __init__(self, plane):
        self.plane, self.objects, self.hooks = plane, [], []
        proxy = {
            "HTTPS_PROXY": f"http://me:hunter2@127.0.0.1:{free_port()}",
            "no_proxy": ".default.svc",
        }
        self.server = plane.api_server("api", env=proxy)
        self.kubelet = plane.enter_context(wire.serving(Kubelet, CA.serving()))

    def node(self, name):
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.kubelet}},
        }
        metadata = {"name": name, "labels": {"node-role.kubernetes.io/control-plane": ""}}
        return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}

    def serve(self, address, pair):
        server = self.plane.enter_context(webhook.Server((address, 0), pair))
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        self.plane.callback(server.shutdown)
        return server.server_address[1]

    def add(
        self, name, *, namespace="default", service=True, listens=True, ready=True, asks=None, tls=True,
        bundle=CA.pem, signer=CA, days=365, names=None, path="/mutate", kind="Mutating", **fields,
    ):  # fmt: skip
        """With no kube-proxy, the server listens on its Service's own address."""
        host = f"{name}.{namespace}.svc"
        Kubelet.addresses[name] = address = SERVICES.replace("0/24", str(len(self.hooks) + 10))
        pair = pki.issue(f"CN={host}", signer, [host] if names is None else names, days)
        if listens:
            port = self.serve(address, tls and pair.pem + pair.key)
        else:  # Bound, so that nothing else can take it, and not listening.
            (closed := self.plane.enter_context(socket.socket())).bind((address, 0))
            port = closed.getsockname()[1]
        named = {"name": name, "namespace": namespace}
        target = {
            "caBundle": encoded(bundle),
            "service": {**named, "port": asks or port, "path": path},
        }
        self.hooks.append(webhook.configuration(name, target, kind, **fields))
        # The API server takes no loopback address here. Nothing connects to this one.
        endpoint = {"addresses": ["192.0.2.250"], "conditions": {"ready": ready}, "targetRef": {"kind": "Pod", **named}}  # fmt: skip
        self.objects += [
            {"apiVersion": "v1", "kind": "Service", "metadata": named, "spec": {"clusterIP": address, "ports": [{"port": port}]}},
            {"apiVersion": "v1", "kind": "Pod", "metadata": named, "spec": {"nodeName": "cp1", "containers": [{"name": "c", "image": "x"}]}},
            {
                "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
                "metadata": {**named, "labels": {"kubernetes.io/service-name": name}},
                "ports": [{"port": port}], "endpoints": [endpoint] * (ready is not None),
            },
        ] * service  # fmt: skip


@pytest.fixture(scope="module")
def world(plane):
    world = World(plane)
    for name, (how, *_) in BROKEN.items():
        world.add(name, **how)
    rule = {
        "apiGroups": ["apps"],
        "apiVersions": ["*"],
        "operations": ["*"],
        "resources": ["deployments"],
    }
    world.add("rotating", bundle=OLD_CA.pem + CA.pem)
    world.add("expiring", days=3)
    world.add("crashing", path="/crash")
    world.add("strict", listens=False, failurePolicy="Fail")
    world.add("unchecked", listens=False, kind="Validating")
    world.add("denying", path="/deny", kind="Validating")
    world.add("for-teams", objectSelector={}, namespaceSelector={"matchExpressions": [{"key": "team", "operator": "Exists"}]})  # fmt: skip
    world.add(
        "conditional",
        matchConditions=[{"name": "never", "expression": "object.metadata.name == 'another'"}],
    )
    world.add("for-deployments", objectSelector={}, rules=[rule], path="/allow")
    pair = pki.issue("CN=by-url", CA, ["127.0.0.1"])
    url = f"https://127.0.0.1:{world.serve('127.0.0.1', pair.pem + pair.key)}/mutate"
    world.hooks.append(webhook.configuration("by-url", {"url": url, "caBundle": encoded(CA.pem)}))
    world.add("healthy")
    world.add(
        "checking",
        path="/allow",
        kind="Validating",
        objectSelector={"matchLabels": {"case": "healthy"}},
    )
    server = world.server.wait()
    accounts = [{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": n}} for n in ("default", "kube-public")]  # fmt: skip
    server.create(
        *accounts, world.node("cp1"), api_pod(server, "cp1"), *world.objects, *world.hooks
    )
    until(lambda: "initContainers" in admit(server, "healthy"), "the webhooks to take effect")
    until(lambda: admit(server, "denying") == {}, "the validating ones too")
    return world


def admit(server, case):
    """The pod's spec as the API server would store it, or nothing."""
    with contextlib.suppress(ApiError), connect(server.admin) as client:
        return client.dry_run("/api/v1/namespaces/default/pods", webhook.pod(case))["spec"]
    return {}


def probe(server, folder, *objects, options=()):
    (folder / "probe.yaml").write_text(yaml.dump_all(objects))
    return report("webhooks", "--kubeconfig", server.admin, "--timeout=60", "--probe", folder / "probe.yaml", *options)  # fmt: skip


def about(found, name):
    return {f["code"]: f for f in found["findings"] if f["subject"] == f"{name}.example.com" and f["severity"] != "note" and f["code"] != "webhook-not-matched"}  # fmt: skip


def part(probed, name):
    return next(w for w in probed["webhooks"] if w["name"] == f"{name}.example.com")


def changes(probed):
    return {c["path"]: c["after"] for c in probed["changes"] if not c["default"]}


@pytest.fixture(scope="module")
def survey(world):
    return report("webhooks", "--kubeconfig", world.server.admin, "--timeout=60")


@pytest.fixture(scope="module")
def probed(world, survey, tmp_path_factory):
    """One run, with a pod for each webhook."""
    cases = [hook["metadata"]["name"] for hook in world.hooks]
    found = probe(world.server, tmp_path_factory.mktemp("probe"), *map(webhook.pod, cases))
    return found | dict(zip(cases, found["probes"], strict=True))


@pytest.mark.parametrize("name", ["healthy", "rotating", "by-url"])
def test_a_healthy_webhook_has_no_finding_and_the_probe_shows_its_init_container(probed, name):
    assert about(probed, name) == {}
    assert part(probed, name)["state"] == "ok"
    assert changes(probed[name]) == {"spec.initContainers[fetch-jars]": webhook.INIT}
    assert part(probed[name], name)["outcome"] == "called"


@pytest.mark.parametrize("name", BROKEN)
def test_each_fault_is_named_while_the_api_server_goes_on_admitting(world, survey, probed, name):
    _, code, words = BROKEN[name]
    assert list(faults := about(survey, name)) == [code]
    assert faults[code]["severity"] == "error"
    assert words in faults[code]["message"]
    assert ADMITTED in faults[code]["message"]
    assert survey["exit"] == 1
    assert (probed[name]["admitted"], changes(probed[name])) == (True, {})
    assert part(probed[name], name)["outcome"] == "failed"
    assert list(admit(world.server, name)).count("containers") == 1


def test_what_follows_depends_on_the_failure_policy_and_the_kind(survey, probed):
    assert REFUSED in about(survey, "strict")["webhook-unreachable"]["message"]
    assert (probed["strict"]["admitted"], part(probed["strict"], "strict")["outcome"]) == (
        False,
        "failed",
    )
    assert "without its check" in about(survey, "unchecked")["webhook-unreachable"]["message"]
    assert part(probed["unchecked"], "unchecked")["outcome"] == "failed"
    assert part(probed["denying"], "denying")["outcome"] == "denied"
    assert part(probed["healthy"], "checking")["outcome"] == "called"
    refused = {f["subject"] for f in probed["findings"] if f["code"] == "probe-refused"}
    assert refused == {"Pod driver-strict", "Pod driver-denying"}


def test_a_certificate_near_its_end_is_a_warning(survey):
    assert [(code, f["severity"]) for code, f in about(survey, "expiring").items()] == [
        ("webhook-ca", "warning")
    ]


def test_a_fault_that_only_calls_show_is_found_by_the_probe_and_then_in_the_metrics(
    world, survey, probed
):
    assert about(survey, "crashing") == {}
    assert about(probed, "crashing")["webhook-failed"]["severity"] == "error"
    assert part(probed, "crashing")["state"] == "broken"
    later = report("webhooks", "--kubeconfig", world.server.admin, "--timeout=60")
    assert "1 call to the mutating webhook crashing.example.com failed open" in about(later, "crashing")["webhook-failed"]["message"]  # fmt: skip
    assert "those pods were refused" in about(later, "strict")["webhook-failed"]["message"]


@pytest.mark.parametrize(
    ("case", "name", "field", "why"),
    [
        ("healthy", "for-deployments", "rules", "no rule has CREATE of v1/pods; rule 1 has resources deployments"),
        ("healthy", "for-teams", "namespaceSelector", "wants team, and the namespace default has no label team"),
        ("healthy", "expired", "objectSelector", "wants case=expired, and the object has case=healthy"),
        ("conditional", "conditional", "matchConditions", "never"),
    ],
)  # fmt: skip
def test_the_probe_says_what_excluded_a_webhook(probed, case, name, field, why):
    found = part(probed[case], name)
    assert (found["outcome"], found["excluded_by"]) == ("not-matched", field)
    assert why in found["why"]
    assert any(
        f["code"] == "webhook-not-matched" and why in f["message"] for f in probed["findings"]
    )


def test_another_clients_call_is_not_taken_for_the_probes(world, probed, tmp_path, monkeypatch):
    dry_run = Client.dry_run

    def on_a_busy_cluster(client, path, body):
        dry_run(client, path, body | {"metadata": body["metadata"] | {"name": "another"}})
        return dry_run(client, path, body)

    monkeypatch.setattr(Client, "dry_run", on_a_busy_cluster)
    found = probe(world.server, tmp_path, webhook.pod("conditional"), webhook.pod("healthy"))
    assert part(found["probes"][0], "conditional")["outcome"] == "unverified"
    assert part(found["probes"][1], "healthy")["outcome"] == "called"


def test_a_workload_is_probed_with_its_pod_and_a_taken_name_is_no_obstacle(world, tmp_path):
    pod = webhook.pod("healthy")
    spec = {"selector": {"matchLabels": pod["metadata"]["labels"]}, "template": {"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]}}  # fmt: skip
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "spark"},
        "spec": spec,
    }
    running = json.loads(
        world.server.kubectl(
            "get", "pods", "--field-selector=metadata.name=healthy", "-ojson"
        ).stdout
    )
    running["items"][0]["metadata"]["labels"] = {"case": "healthy"}
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "s"},
        "stringData": {"a": "hunter2"},
    }
    found = probe(world.server, tmp_path, deployment, running, secret)
    whole, its_pod, copy, _ = found["probes"]
    assert (part(whole, "for-deployments")["outcome"], changes(whole)) == ("called", {})
    assert its_pod["object"] == "a Pod of Deployment spark"
    assert list(changes(its_pod)) == list(changes(copy)) == ["spec.initContainers[fetch-jars]"]
    assert not re.search(f"hunter2|{encoded('hunter2')}", json.dumps(found))


def test_the_terminal_shows_the_change_and_a_mistake_gets_its_line(world):
    def run(*objects):
        return lockstep(
            "webhooks",
            "--kubeconfig",
            world.server.admin,
            "--probe=-",
            stdin=yaml.dump_all(objects),
        )

    assert (
        '+ spec.initContainers[fetch-jars]: {"name": "fetch-jars"'
        in run(webhook.pod("healthy")).stdout
    )
    done = run(webhook.pod("healthy"), webhook.pod("healthy") | {"kind": "Pods"})
    assert (done.returncode, done.stderr) == (2, "lockstep: <stdin>:12: the cluster has no Pods in v1.\nfix: did you mean Pod?\n")  # fmt: skip


def test_the_shipped_role_is_enough_and_less_is_unverified(world, survey):
    server = world.server
    roles = lockstep("webhooks", "--rbac").stdout.replace(
        'Group, name: "lockstep:auditors"', "User, name: auditor"
    )
    objects = list(yaml.safe_load_all(io.StringIO(roles)))

    def faults(found):
        return {
            (f["code"], f["subject"]) for f in found["findings"] if f["code"] != "webhook-failed"
        }

    def as_auditor():
        return report("webhooks", "--kubeconfig", server.kubeconfig("auditor"), "--timeout=60")

    assert as_auditor()["exit"] == 2
    server.create(*objects[:-2])
    without = until(
        lambda: (found := as_auditor())["exit"] == 1 and found, "the roles to take effect"
    )
    assert "--rbac" in about(without, "healthy")["unverified"]["fix"]
    assert part(without, "healthy")["state"] == "unverified"
    server.create(*objects[-2:])
    until(lambda: faults(as_auditor()) == faults(survey), "the last role to take effect")


def test_neither_command_stores_or_changes_anything(world, probed):
    audit = report("audit", "--kubeconfig", world.server.admin, "--timeout=60")
    assert "webhook-no-endpoints" in about(audit, "no-service")
    events = world.server.requests_of_lockstep()
    assert {"nodes", "configmaps", "mutatingwebhookconfigurations"} <= {e.get("objectRef", {}).get("resource") for e in events}  # fmt: skip
    writes = [event for event in events if event["verb"] not in ("get", "list")]
    assert len(writes) > len(BROKEN)
    assert {(e["verb"], urlsplit(e["requestURI"]).query) for e in writes} == {
        ("create", "dryRun=All")
    }
    assert not re.search("driver|spark|secret/", world.server.kubectl("get", "pods,deployments,secrets", "-A", "-oname").stdout)  # fmt: skip


def test_a_second_api_server_with_the_plugin_off_is_named(world, tmp_path):
    off = world.plane.api_server(
        "off", "--disable-admission-plugins=MutatingAdmissionWebhook"
    ).wait()
    assert "initContainers" not in admit(off, "strict")
    assert admit(off, "strict")

    # With no pod to show its flags, its metrics do.
    alone = probe(off, tmp_path, webhook.pod("healthy"))
    assert "metrics show" in about(alone, "healthy")["webhook-disabled"]["message"]
    assert part(alone["probes"][0], "healthy")["outcome"] == "not-called"

    off.create(world.node("cp2"), api_pod(off, "cp2"))
    found = report("webhooks", "--kubeconfig", world.server.admin, "--timeout=60")
    fault = about(found, "strict")["webhook-disabled"]
    assert (fault["host"], ADMITTED in fault["message"]) == ("cp2", True)
    assert "--disable-admission-plugins" in fault["message"]
    assert about(found, "checking") == {}
    assert "hunter2" not in json.dumps(found)
