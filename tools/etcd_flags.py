"""Rebuild the names and types of etcd's flags from a clone of its repository.

    python -m ansible_collections.lockstep.kubeadm.tools.etcd_flags CLONE v3.5.33 v3.6.14 v3.7.1

Give the latest release of each series, since patch releases add flags.
"""

import re
import sys

from ..plugins.plugin_utils.kubernetes import schemas
from .gates import as_text, output

_FILES = ("server/etcdmain/config.go", "server/embed/config.go")
_TYPES = {"Float64": "float", "Int64": "int", "Uint64": "uint", "": "string"}
_DEFINITION = re.compile(
    r'fs\.(\w*)Var\(\s*(?:flags\.(\w+)\(.*\)|[^,\n]+),\s*(?:"([\w.-]+)"|(\w+)),'
)


def flags(source: str) -> dict[str, str]:
    constants = dict(re.findall(r'(\w+) += "([\w-]+)"', source))
    found = {}
    for kind, maker, name, constant in _DEFINITION.findall(source):
        if name := name or constants.get(constant, ""):
            own = "uint" if maker == "NewUint32Value" else None
            found[name] = own or _TYPES.get(kind, kind.lower())
    ignored = "".join(re.findall(r"ignored = \[\]string\{([^}]+)", source))
    # Its library of feature gates defines that flag.
    more = re.findall(r'"([\w.-]+)"', ignored) + re.findall(
        r'FlagName += "(feature-gates)"', source
    )
    return dict(sorted((dict.fromkeys(more, "string") | found).items()))


if __name__ == "__main__":
    clone, *tags = sys.argv[1:]
    series = {
        tag[1:].rpartition(".")[0]: flags(
            output("git", "-C", clone, "show", *(f"{tag}:{file}" for file in _FILES))
        )
        for tag in tags
    }
    data = {"checked_against": f"the source of {', '.join(tags)}", "flags": series}
    (schemas.DATA.parent / "etcd.json").write_text(as_text(data))
