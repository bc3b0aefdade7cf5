"""Rebuild what Lockstep knows of one minor's fields, flags, values, phases and APIs from its binaries.

    python -m ansible_collections.lockstep.kubeadm.tools.schemas 1.32.3 [--binaries DIR]

Fields come from the type information inside kubeadm, and those of the files that flags name from
that inside their components. No component is started: they are only asked for their help.
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from ..plugins.plugin_utils.kubernetes import schemas
from ..plugins.plugin_utils.model.config import COMPONENT_APIS, CONTROL_PLANE, KINDS, KUBELET
from .gates import as_text, command_line, output
from .go_binary import GoBinary

# Examples, or taken from the machine that asks.
_NOT_DEFAULTS = (
    "apiVersion",
    "kind",
    "kubernetesVersion",
    "bootstrapTokens",
    "advertiseAddress",
    "name",
    "bootstrapToken",
    "tlsBootstrapToken",
    "resolvConf",
)
# The words before each list of values in a flag's help.
_LISTS = {
    "enable-admission-plugins": r"list of admission plugins: ([^.]+)",
    "authorization-mode": r"list of: ([^.]+)",
    "tls-cipher-suites": r"values: ([^.]+)",
    "tls-min-version": r"Possible values: ([\w, ]+)",
    "audit-log-format": r"Known formats are ([^.]+)",
    "audit-log-mode": r"Known modes are ([^.]+)",
    "audit-webhook-mode": r"Known modes are ([^.]+)",
    "endpoint-reconciler-type": r"reconciler \(([^)]+)",
    "storage-media-type": r"media types: \[([^]]+)",
    "storage-backend": r"Options: '(\w+)",
    "oidc-signing-algs": r"header values are: ([^.]+)",
    "controllers": r"All controllers: (.+)",
    "node-labels": r"allowed set \(([^)]+)",
}

_SERVER = "k8s.io/apiserver/pkg"
_CONFIG = "apiserver.config.k8s.io"
_PLUGINS = "k8s.io/kubernetes/plugin/pkg/admission"
# By program: a pattern for the full names of Go types, and the API group that they are read as.
_FILE_TYPES = {
    "kube-apiserver": {
        rf"{_SERVER}/apis/audit/v\w+\.Policy": "audit.k8s.io",
        rf"{_SERVER}/apis/apiserver/v\w+\.(Encryption|Authentication|Authorization)Configuration": _CONFIG,
        rf"{_SERVER}/apis/config/v1\.EncryptionConfiguration": _CONFIG,
        rf"{_SERVER}/apis/apiserver/v1\.AdmissionConfiguration": _CONFIG,
        rf"{_SERVER}/apis/apiserver/v1alpha1\.AdmissionConfiguration": "apiserver.k8s.io",
        r"k8s.io/pod-security-admission/admission/api/v\w+\.PodSecurityConfiguration": (
            "pod-security.admission.config.k8s.io"
        ),
        rf"{_PLUGINS}/eventratelimit/.*/v\w+\.Configuration": "eventratelimit.admission.k8s.io",
        rf"{_PLUGINS}/podtolerationrestriction/.*/v\w+\.Configuration": (
            "podtolerationrestriction.admission.k8s.io"
        ),
        r".*/resourcequota/v1\.Configuration": _CONFIG,
        r".*/resourcequota/v1\w+\.Configuration": "resourcequota.admission.k8s.io",
        r".*/webhookadmission/v\w+\.WebhookAdmission": _CONFIG,
    },
    "kube-scheduler": {
        r"k8s.io/kube-scheduler/config/v\w+\.(KubeSchedulerConfiguration|\w+Args)": (
            "kubescheduler.config.k8s.io"
        ),
    },
    "kubelet": {r"k8s.io/kubelet/config/v\w+\.CredentialProviderConfig": "kubelet.config.k8s.io"},
}
# Types that are registered under another kind than their name.
_RENAMED = {
    f"{_CONFIG}/v1 Configuration": f"{_CONFIG}/v1 ResourceQuotaConfiguration",
    f"{_CONFIG}/v1 WebhookAdmission": f"{_CONFIG}/v1 WebhookAdmissionConfiguration",
}
# The scheduler's plugins that are not named as their types are.
_PLUGIN_NAMES = {
    "Fit": ["NodeResourcesFit"],
    "BalancedAllocation": ["NodeResourcesBalancedAllocation"],
    "CSILimits": ["NodeVolumeLimits"],
    "nonCSILimits": ["AzureDiskLimits", "CinderLimits", "EBSLimits", "GCEPDLimits"],
    "dynamicResources": ["DynamicResources"],
}
_EXTENSION_POINTS = "PreEnqueue|Less|PreFilter|Filter|PostFilter|PreScore|Score|Reserve|Permit|PreBind|Bind|PostBind"


def fields(kubeadm: Path) -> dict[str, Any]:
    binary = GoBinary(kubeadm)
    types = binary.types()
    found = {}
    for section, kind in (*KINDS.items(), ("", "ResetConfiguration"), ("", "UpgradeConfiguration")):
        for api in [COMPONENT_APIS[section]] if section in COMPONENT_APIS else schemas.KUBEADM_APIS:
            if address := types.get(f"{api.partition('/')[2]}.{kind}"):
                found[f"{api} {kind}"] = binary.schema(address)
    return found


def flags(program: Path) -> dict[str, str | None]:
    """Each flag with its default, if the help gives a simple one. Hidden flags are found in the code."""
    found: dict[str, str | None] = {}
    for name, rest in re.findall(r"(?m)^ {2,6}(?:-\w, )?--([\w-]+)(.*)", output(program, "--help")):
        default = re.search(r'\(default "?([\w.]+)"?\)', rest)
        found[name.replace("_", "-")] = default[1] if default else None
    binary = GoBinary(program)
    hiders = [
        at
        for name, at in binary.functions().items()
        if re.search(r"pflag\.\(\*FlagSet\)\.(MarkHidden|MarkDeprecated|Lookup)$", name)
    ]
    for name in {name.replace("_", "-") for name in binary.first_arguments(*hiders)} - found.keys():
        if re.fullmatch(r"[\w-]+", name) and "unknown flag" not in output(
            program, f"--{name}=1", "--help"
        ):
            found[name] = None
    return dict(sorted(found.items()))


def _type_by_parser(program: Path, flag: str) -> str:
    """For a flag whose type the help does not give."""
    complaint = output(program, f"--{flag}=x", "--help")
    signs = {"ParseBool": "bool", "ParseInt": "int", "ParseUint": "uint", "duration": "duration"}
    first = complaint.partition("invalid argument")[2].partition(" flag: ")[2].partition("\n")[0]
    return next((kind for sign, kind in signs.items() if sign in first), "string")


def types(program: Path, names: Iterable[str]) -> dict[str, str]:
    """The type of each flag that is not plain text, in the help's own words."""
    listed = dict(
        re.findall(r"(?m)^ {2,6}(?:-\w, )?--([\w-]+)(?: (\S+))?", output(program, "--help"))
    )
    found = {}
    for name in names:
        kind = listed.get(name)
        # The help prints a word of the description where that word is in back quotes.
        if kind is None or (kind[:1].isupper() and kind != "Level"):
            kind = _type_by_parser(program, name)
        if kind != "string":
            found[name] = kind or "bool"
    return found


def choices(program: Path) -> dict[str, list[str]]:
    """The lists of allowed values that the help gives."""
    parts = re.split(r"(?m)^ {2,6}(?:-\w, )?--([\w-]+)", output(program, "--help"))
    found = {}
    for name, text in zip(parts[1::2], parts[2::2], strict=True):
        if name in _LISTS and (lists := re.findall(_LISTS[name], text)):
            found[name] = sorted(set(re.findall(r"[\w./-]*\w", ",".join(lists))))
    return found


def phases(kubeadm: Path, command: str) -> list[str]:
    found: list[str] = []
    for line in output(kubeadm, command, "--help").split("```")[1].strip().splitlines():
        name = line.split()[0]
        found.append(found[-1].partition("/")[0] + name if name.startswith("/") else name)
    return found


def _without_examples(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {
        key: _without_examples(child) for key, child in value.items() if key not in _NOT_DEFAULTS
    }


def defaults(kubeadm: Path) -> dict[str, Any]:
    """What kubeadm fills in, which an imported inventory need not repeat."""
    components = "--component-configs=KubeletConfiguration,KubeProxyConfiguration"
    texts = (
        output(kubeadm, "config", "print", *words, errors=False)
        for words in (("init-defaults", components), ("join-defaults",))
    )
    return {
        found["kind"]: _without_examples(found)
        for text in texts
        for found in yaml.safe_load_all(text)
    }


def apis(server: Path) -> dict[str, list[str]]:
    """The versions that the API server has of each group, by the group's folder in the source."""
    found: dict[str, list[str]] = {}
    for name in sorted(GoBinary(server).functions()):
        if match := re.fullmatch(
            r"k8s\.io/kubernetes/pkg/apis/(\w+)/(v\w+)\.RegisterConversions", name
        ):
            found.setdefault(match[1], []).append(match[2])
    return found


def file_fields(programs: Path) -> dict[str, Any]:
    """The fields of each document that a flag can name, by its API version and kind."""
    found = {}
    for program, groups in _FILE_TYPES.items():
        binary = GoBinary(programs / program)
        for name, address in binary.structs().items():
            for pattern, group in groups.items():
                if re.fullmatch(pattern, name):
                    version, kind = name.rpartition("/")[2].split(".")
                    heading = f"{group}/{version} {kind}"
                    found[_RENAMED.get(heading, heading)] = binary.schema(address)
    found["v1 EncryptionConfig"] = found[f"{_CONFIG}/v1 EncryptionConfiguration"]
    return found


def scheduler_plugins(scheduler: Path) -> dict[str, list[str]]:
    """Each plugin with the extension points that its type has a method for."""
    methods: dict[str, set[str]] = {}
    pattern = rf".*/framework/plugins/\w+\.\(\*(\w+)\)\.(Name|{_EXTENSION_POINTS})"
    for function in GoBinary(scheduler).functions():
        if match := re.fullmatch(pattern, function):
            methods.setdefault(match[1], set()).add(match[2].replace("Less", "QueueSort"))
    return {
        name: sorted(method[0].lower() + method[1:] for method in own - {"Name"})
        for go_type, own in methods.items()
        if "Name" in own and len(own) > 1
        for name in _PLUGIN_NAMES.get(go_type, [go_type])
    }


def measure_files(programs: Path) -> dict[str, Any]:
    return {
        "fields": file_fields(programs),
        "scheduler_plugins": scheduler_plugins(programs / "kube-scheduler"),
    }


def measure(programs: Path) -> dict[str, Any]:
    named = {component: flags(programs / component) for component in (*CONTROL_PLANE, KUBELET)}
    return {
        "checked_against": f"{output(programs / 'kubeadm', 'version', '-o', 'short').strip()} binaries",
        "fields": fields(programs / "kubeadm"),
        "flags": named,
        "types": {component: types(programs / component, named[component]) for component in named},
        "choices": {component: choices(programs / component) for component in named},
        "phases": {command: phases(programs / "kubeadm", command) for command in ("init", "join")},
        "defaults": json.loads(json.dumps(defaults(programs / "kubeadm"))),
        "apis": apis(programs / "kube-apiserver"),
    }


if __name__ == "__main__":
    minor, folder = command_line(__doc__)
    (schemas.DATA / f"{minor}.json").write_text(as_text(measure(folder)))
    (schemas.FILES / f"{minor}.json").write_text(as_text(measure_files(folder)))
