"""Show what the demo's run wrote: python tools/demo.py FOLDER"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

_SECTIONS = {
    "apiServer": "kube-apiserver",
    "controllerManager": "kube-controller-manager",
    "scheduler": "kube-scheduler",
}
_KINDS = {"KubeletConfiguration": "kubelet", "KubeProxyConfiguration": "kube-proxy"}


def _gates(document: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    kind = document["kind"]
    for section, component in _SECTIONS.items():
        for argument in document.get(section, {}).get("extraArgs", []):
            if argument["name"] == "feature-gates":
                yield component, f"{kind}.{section}.extraArgs", argument["value"]
    if kind in _KINDS:
        gates = ",".join(
            f"{name}={str(on).lower()}" for name, on in document.get("featureGates", {}).items()
        )
        yield _KINDS[kind], f"{kind}.featureGates", gates


def main(folder: Path) -> None:
    init = folder / "cp1/etc/kubernetes/kubeadm.yaml"
    for path in (init, *sorted(folder.glob("*/etc/kubernetes/patches/*"))):
        print(f"\n== {path}\n{path.read_text()}", end="")
    print("\n== Where each gate went")
    for document in yaml.safe_load_all(init.read_text()):
        for component, field, gates in _gates(document):
            print(f"{component:24} {field:49} {gates}")
    for path in sorted(folder.glob("*/etc/sysctl.d/*")):
        print(f"\n== {path}\n{path.read_text()}", end="")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
