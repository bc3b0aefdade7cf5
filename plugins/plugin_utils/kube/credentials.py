"""Who we are to the cluster: a client certificate, a token, or what an exec plugin gives."""

import base64
import json
import os
import re
import subprocess
import sys
from typing import Any

from ..model.config import dig
from .kubeconfig import Context, Entry

# Long enough for a person to log in.
PLUGIN_SECONDS = 180
_EXEC_EXTENSION = "client.authentication.k8s.io/exec"


def _plugin_input(context: Context, plugin: Entry, interactive: bool) -> str:
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.get("provideClusterInfo", False):
        cluster = context.cluster
        passed = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
        spec["cluster"] = {k: v for k, v in cluster.source.value.items() if k in passed}
        authority = cluster.pem("certificate-authority").encode()
        spec["cluster"]["certificate-authority-data"] = base64.b64encode(authority).decode()
        for extension in cluster.children("extensions"):
            if extension.get("name", "") == _EXEC_EXTENSION:
                spec["cluster"]["config"] = extension.source.value.get("extension")
    version = plugin.get("apiVersion", "")
    return json.dumps({"apiVersion": version, "kind": "ExecCredential", "spec": spec})


def _from_plugin(context: Context, plugin: Entry) -> tuple[str, str]:
    """Its token, and its certificate with the key. Its prompts and errors go to the terminal."""
    command = plugin.get("command", "")
    interactive = plugin.get("interactiveMode", "") != "Never" and sys.stdin and sys.stdin.isatty()
    variables = {entry.get("name", ""): entry.get("value", "") for entry in plugin.children("env")}
    variables["KUBERNETES_EXEC_INFO"] = _plugin_input(context, plugin, bool(interactive))
    words = [
        plugin.path("command") if "/" in command else command,
        *plugin.get("args", list[Any]()),
    ]
    try:
        done = subprocess.run(
            list(map(str, words)),
            env={**os.environ, **variables},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            timeout=PLUGIN_SECONDS,
            check=False,
        )
    except (OSError, ValueError) as error:
        problem = f"{command} cannot be started: {getattr(error, 'strerror', error)}"
        raise plugin.fault("command", problem, plugin.get("installHint", "install it")) from None
    except subprocess.TimeoutExpired:
        problem = f"{command} gave no answer in {PLUGIN_SECONDS} s"
        raise plugin.fault("command", problem, "log in, then run again") from None
    try:
        status = json.loads(done.stdout)["status"]
    except (ValueError, KeyError, TypeError):
        status = None
    token, certificate, key = (
        str(dig(status, name, default=""))
        for name in ("token", "clientCertificateData", "clientKeyData")
    )
    if done.returncode or not (token or certificate):
        problem = f"{command} exited with {done.returncode} and gave no credential"
        raise plugin.fault("command", problem, "log in, until `kubectl get nodes` works")
    return token, certificate and f"{certificate}\n{key}"


def _impersonation(user: Entry) -> list[tuple[str, str]]:
    named = [("Impersonate-User", user.get("as", "")), ("Impersonate-Uid", user.get("as-uid", ""))]
    return named + [("Impersonate-Group", str(g)) for g in user.get("as-groups", list[Any]())]


def credentials(context: Context) -> tuple[str, tuple[tuple[str, str], ...]]:
    """The client certificate with its key, and the headers for each request."""
    user = context.user
    token = user.file("tokenFile").decode("utf-8-sig", "replace").strip() or user.get("token", "")
    pair = (certificate := user.pem("client-certificate")) and (
        f"{certificate}\n{user.pem('client-key')}"
    )
    token = token or user.child("auth-provider").child("config").get("id-token", "")
    if not (token or pair):
        if user.child("exec").source.value:
            token, pair = _from_plugin(context, user.child("exec"))
        elif unknown := {"auth-provider", "username"} & user.source.value.keys():
            fix = "use a client certificate, a token or an exec plugin"
            raise user.fault(min(unknown), "is not supported", fix)
    headers = [("Authorization", token and f"Bearer {token.strip()}"), *_impersonation(user)]
    if not all(re.fullmatch(r"[ -~]*", value) for _, value in headers):
        raise user.fault("token", "or `as` has a line break or another stray character")
    return pair, tuple((name, value) for name, value in headers if value)
