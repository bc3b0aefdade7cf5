"""Rules for arguments that keep the API server from calling admission webhooks."""

from collections.abc import Iterator, Mapping, Sequence

from ...module_utils.findings import Finding
from ..kube.proxy import proxy_for
from ..model.config import API_SERVER, ARGS, CLUSTER, Config, dig
from ..model.flags import GO_BOOLEANS

PLUGINS = {"mutating": "MutatingAdmissionWebhook", "validating": "ValidatingAdmissionWebhook"}
_API = "admissionregistration.k8s.io/v1"


def switched_off(flags: Mapping[str, Sequence[str]], kind: str) -> tuple[str, str] | None:
    """The flag that turns off the webhooks of one kind, and the edit that turns them on."""
    entries = {
        name.replace("_", "-"): [entry.strip() for entry in ",".join(values).split(",")]
        for name, values in flags.items()
    }
    plugin = PLUGINS[kind]
    if plugin in entries.get("disable-admission-plugins", ()):
        return "disable-admission-plugins", f"take {plugin} out of it"
    if plugin not in entries.get("admission-control", [plugin]):
        return "admission-control", f"add {plugin} to it"
    apis = {
        api: GO_BOOLEANS.get(value, True)
        for api, _, value in (entry.partition("=") for entry in entries.get("runtime-config", ()))
    }
    nearest_first = (f"{_API}/{kind}webhookconfigurations", _API, "api/ga", "api/all")
    if not next((apis[api] for api in nearest_first if api in apis), True):
        return (
            "runtime-config",
            f"set {nearest_first[0 if nearest_first[0] in apis else 1]}=true in it",
        )
    return None


def plugins(config: Config) -> Iterator[Finding]:
    """webhook-disabled."""
    for kind, plugin in PLUGINS.items():
        if cause := switched_off(config.args(API_SERVER), kind):
            message = (
                f"With this --{cause[0]}, no {kind} webhook is called: objects are admitted "
                "unchanged, and nothing reports it."
            )
            yield config.place(ARGS, API_SERVER, cause[0]).warning(
                "webhook-disabled", plugin, message, cause[1]
            )


def proxy(config: Config) -> Iterator[Finding]:
    """webhook-proxy."""
    path = (CLUSTER, "apiServer", "extraEnvs")
    variables = {str(dig(e, "name")): str(dig(e, "value", default="")) for e in config.items(*path)}
    if proxy_for(variables, "webhook.namespace.svc", 443) and not config.hidden(*path):
        message = "The API server would send its calls to the cluster's webhooks to this proxy."
        fix = "add NO_PROXY, with .svc and the pod and service subnets"
        yield config.place(*path).warning("webhook-proxy", "extraEnvs", message, fix)


RULES = (plugins, proxy)
