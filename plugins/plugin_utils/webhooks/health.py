"""Why a webhook is not being called, and what follows from that."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from ...module_utils.findings import ERROR, WARNING, Finding
from ...module_utils.observe import webhooks as followed
from ...module_utils.observe.observed import Instance, Webhook
from ...module_utils.observe.samples import MUTATING
from ..kube.proxy import proxy_for
from ..kubernetes import certificates
from ..model.located import listing
from ..rules.admission import PLUGINS, switched_off

_RBAC = "grant the role that `lockstep webhooks --rbac` prints"


class Fault(NamedTuple):
    code: str
    cause: str
    fix: str
    severity: str = ERROR
    host: str | None = None


def key(webhook: Webhook) -> str:
    """As the API server's metrics know it."""
    return f"{webhook.kind}/{webhook.name}"


def fails_open(webhook: Webhook) -> bool:
    return webhook.spec.get("failurePolicy") == "Ignore"


def _objects(webhook: Webhook) -> str:
    rules = webhook.spec.get("rules") or ()
    names = {resource for rule in rules for resource in rule.get("resources") or ()}
    if names & {"*", "*/*"}:
        return "objects"
    return listing(sorted(names, key=lambda name: (name != "pods", name)), 4) or "objects"


def consequence(webhook: Webhook, admitted: bool = False) -> str:
    if not (admitted or fails_open(webhook)):
        return f"{_objects(webhook)} are refused"
    unchecked = ", without its check" if webhook.kind != MUTATING else ""
    return f"{_objects(webhook)} are admitted unchanged{unchecked}"


def _service(webhook: Webhook) -> Iterator[Fault]:
    if not (named := webhook.spec["clientConfig"].get("service")):
        return
    name = f"{named['namespace']}/{named['name']}"
    port = followed.destination(webhook)[1]
    service = webhook.service
    if webhook.error:
        yield Fault("unverified", f"its Service {name} cannot be read: {webhook.error}", _RBAC)
    elif service is None:
        fix = f"install its operator again, or delete the configuration {webhook.configuration}"
        yield Fault("webhook-no-endpoints", f"its Service {name} does not exist", fix)
    elif service.get("type") == "ExternalName":
        return
    elif not (entry := followed.service_port(service, port)):
        has = listing(str(p["port"]) for p in service.get("ports") or ()) or "none"
        cause = f"it names port {port} of the Service {name}, whose ports are {has}"
        yield Fault("webhook-unreachable", cause, "make clientConfig.service.port one of those")
    elif not webhook.ready:
        labels = ",".join(f"{k}={v}" for k, v in sorted((service.get("selector") or {}).items()))
        state = f"{webhook.endpoints} not ready" if webhook.endpoints else "none at all"
        selector = f" -l {labels}" if labels else ""
        fix = f"look at `kubectl -n {named['namespace']} get pods{selector}`"
        yield Fault(
            "webhook-no-endpoints", f"the Service {name} has no ready endpoint ({state})", fix
        )
    elif not webhook.backends:
        cause = f"no pod of the Service {name} has its targetPort {entry.get('targetPort')}"
        yield Fault("webhook-unreachable", cause, "make targetPort the container's port")
    elif service.get("clusterIP") == "None":
        cause = f"the Service {name} is headless, and the API server dials a cluster IP"
        yield Fault("webhook-unreachable", cause, "give the Service a cluster IP")


def _bundle(webhook: Webhook, now: datetime) -> Iterator[Fault]:
    pem = followed.bundle(webhook)
    fix = "put the serving certificate's CA into caBundle"
    authorities = certificates.read(pem)
    verified = any(backend["state"] == followed.TRUSTED for backend in webhook.backends)
    if not pem and "service" in webhook.spec["clientConfig"] and not verified:
        yield Fault("webhook-ca", "it has no caBundle, and no public CA signs for a Service", fix)
    elif pem and not authorities:
        yield Fault("webhook-ca", "its caBundle holds no certificate", f"{fix}, in base64 once")
    elif authorities and all(faults := [a.fault(now) for a in authorities]):
        severity, words = max(filter(None, faults), key=lambda fault: fault[0] == WARNING)
        fix = "make a new CA and serving certificate"
        yield Fault("webhook-ca", f"the CA in its caBundle {words}", fix, severity)


def _untrusted(webhook: Webhook, backend: Mapping[str, str], now: datetime) -> Fault:
    name = followed.destination(webhook)[0]
    detail = backend["detail"]
    cause = f"is not trusted: {detail}"
    fix = "issue it again, and restart the webhook"
    for served in certificates.read(backend["certificate"]):
        if (fault := served.fault(now)) and fault[0] == ERROR:
            cause = fault[1]
        elif "mismatch" in detail:
            cause = f"is for {listing(served.names) or 'no alternative name'}, not for {name}"
            fix = f"issue it again, with {name} among its alternative names"
        elif "issuer" in detail or "self" in detail or "signature" in detail:
            whose = "a CA in its caBundle" if followed.bundle(webhook) else "a public CA"
            cause = f"is signed by {served.issuer or 'a CA with no name'}, which is not {whose}"
            fix = (
                "put that CA into caBundle, or restart the webhook if it serves an old certificate"
            )
    return Fault("webhook-ca", f"the certificate on {backend['place']} {cause}", fix)


def _backend(
    webhook: Webhook, backend: Mapping[str, str], servers: Sequence[Instance], now: datetime
) -> Iterator[Fault]:
    place = backend["place"]
    state = backend["state"]
    route = backend.get("route", "")
    if route and any(
        proxy_for(s.environment, backend["address"], int(backend["port"])) for s in servers
    ):
        route = ""  # That request went to the proxy, where a call by the Service's name need not.
    if route == followed.NOT_ALLOWED:
        route = ""
        yield Fault("unverified", f"the API server's route to {place} may not be tried", _RBAC)
    if state == followed.UNTRUSTED:
        yield _untrusted(webhook, backend, now)
    elif state == followed.NOT_TLS:
        fix = "point it at the server's TLS port"
        yield Fault("webhook-unreachable", f"{place} does not speak TLS", fix)
    elif state == followed.CLOSED and route != followed.REACHED:
        fix = "point it at the port that the server listens on, or start the server"
        yield Fault("webhook-unreachable", f"nothing listens on {place}", fix)
    elif state != followed.TRUSTED:
        cause = f"the certificate on {place} cannot be read: {backend['detail']}"
        yield Fault("unverified", cause, _RBAC if "forbidden" in cause else "try it with --probe")
    for served in certificates.read(backend["certificate"]) if state == followed.TRUSTED else ():
        if fault := served.fault(now):
            yield Fault(
                "webhook-ca", f"the certificate on {place} {fault[1]}", "renew it", fault[0]
            )
    if route not in ("", followed.REACHED) and state not in (followed.CLOSED, followed.NOT_TLS):
        fix = "check the pod network from the control plane, firewalls, and network policies"
        yield Fault(
            "webhook-unreachable", f"the API server cannot connect to {place}: {route}", fix
        )


def _api_server(webhook: Webhook, server: Instance) -> Iterator[Fault]:
    node = server.node or None
    counts = server.admission or {}
    plugin = PLUGINS[webhook.kind]
    if cause := switched_off(server.flags or {}, webhook.kind):
        words = f"the API server's --{cause[0]} switches {plugin} off"
        yield Fault("webhook-disabled", words, cause[1], host=node)
    elif counts.get("plugins") and plugin not in counts["plugins"]:
        words = f"the API server's metrics show that it runs without {plugin}"
        yield Fault(
            "webhook-disabled", words, "take it out of --disable-admission-plugins", host=node
        )
    name, port = followed.destination(webhook)
    if proxy := proxy_for(server.environment, name, port):
        inside = "service" in webhook.spec["clientConfig"]
        fix = f"add {'.svc' if inside else name} to NO_PROXY in the API server's manifest"
        words = f"the API server sends its calls to the proxy {proxy}"
        yield Fault("webhook-proxy", words, fix, ERROR if inside else WARNING, node)


def _history(webhook: Webhook, servers: Sequence[Instance]) -> Iterator[Finding]:
    for counter, result in (("failed_open", "admitted unchanged"), ("failed_closed", "refused")):
        if count := sum((s.admission or {}).get(counter, {}).get(key(webhook), 0) for s in servers):
            message = (
                f"Since the API server started, {count:,} call{'s' if count > 1 else ''} to the "
                f"{webhook.kind} webhook {webhook.name} {counter.replace('_', ' ')}: "
                f"those {_objects(webhook)} were {result}."
            )
            fix = "try it with --probe; the API server's log has each cause"
            yield Finding("webhook-failed", WARNING, webhook.name, message, fix)


def _finding(webhook: Webhook, fault: Fault) -> Finding:
    who = f"The {webhook.kind} webhook {webhook.name} ({webhook.configuration})"
    follows = consequence(webhook, admitted=fault.code == "webhook-disabled")
    if fault.code == "unverified":
        message = f"{who} was not verified: {fault.cause}."
    elif fault.severity == WARNING:
        message = f"{who} is at risk: {fault.cause}.\nIf its calls fail, {follows}."
    else:
        message = f"{who} cannot be called: {fault.cause}.\nSo {follows}."
    return Finding(fault.code, fault.severity, webhook.name, message, fault.fix, host=fault.host)


def judge(webhook: Webhook, servers: Sequence[Instance], now: datetime) -> list[Finding]:
    of_bundle = list(_bundle(webhook, now))
    of_backends = [f for b in webhook.backends for f in _backend(webhook, b, servers, now)]
    if any(fault.severity == ERROR for fault in of_bundle):
        of_backends = [fault for fault in of_backends if fault.code != "webhook-ca"]
    of_service = list(_service(webhook))
    if all((s.flags or {}).get("enable-aggregator-routing") == ["true"] for s in servers):
        of_service = [fault for fault in of_service if "headless" not in fault.cause]
    faults = [*of_service, *of_bundle, *of_backends]
    faults += [fault for server in servers for fault in _api_server(webhook, server)]
    return [*(_finding(webhook, fault) for fault in faults), *_history(webhook, servers)]


def unseen(servers: Sequence[Instance]) -> Iterator[Finding]:
    """unverified, for what the API servers did not show. It holds for every webhook."""
    for server in servers:
        node = server.node or None
        if server.admission is None:
            message = (
                f"The API server's count of failed webhook calls cannot be read: {server.error}."
            )
            fix = _RBAC if server.status == 403 else "get its node's kubelet running"
            yield Finding("unverified", ERROR, "webhook-calls", message, fix, host=node)
        if server.flags is None:
            message = "The API server's pod is not visible, so a proxy in its environment would go unnoticed."
            fix = "try the webhooks with --probe"
            yield Finding("unverified", WARNING, "webhook-proxy", message, fix, host=node)
