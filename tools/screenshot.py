"""Make docs/audit.png: the report's page for 1,000 simulated nodes, a few of them changed by hand.

python -m ansible_collections.lockstep.kubeadm.tools.screenshot

The judging and the page are the product's. The cluster and the hosts' facts are simulated.
"""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from playwright.sync_api import Page, sync_playwright

from ..plugins.module_utils.findings import Finding
from ..plugins.module_utils.observe.gather import observe
from ..plugins.plugin_utils.audit import page, result
from ..plugins.plugin_utils.audit.hosts import Seen
from ..plugins.plugin_utils.inventory.build import build
from ..plugins.plugin_utils.inventory.model import Host, RawHost
from ..plugins.plugin_utils.kube.client import connect
from ..plugins.plugin_utils.model.located import Located
from .simulated import Cluster

_LIMIT = "vm.max_map_count"


def chromium() -> str | None:
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


@contextlib.contextmanager
def browser(width: int = 1280, height: int = 800) -> Iterator[Page]:
    if not (program := chromium()):
        raise SystemExit("This needs Chromium on the PATH: apt-get install chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program) as started,
    ):
        yield started.new_page(viewport={"width": width, "height": height})


def _seen(host: Host) -> Seen:
    if host.name == "w731":
        return Seen(host, error="No route to host.")
    lost = host.name in ("w88", "w89")
    sysctls = [
        {
            "key": s.key,
            "live": s.value,
            "next_boot": "65530" if lost and s.key == _LIMIT else s.value,
        }
        for s in host.kernel.sysctls
    ]
    message = (
        f"{_LIMIT} is 262144 now, but will be 65530 after the next boot: this has the last word."
    )
    rival = Finding(
        "sysctl-overridden", "error", _LIMIT, message, "delete the line", "/etc/rc.local", 4
    )
    swap: dict[str, Any] = {"live": [], "next_boot": []}
    return Seen(
        host,
        {"sysctls": sysctls, "modules": [], "swap": swap, "findings": [rival.as_json()] * lost},
    )


def example() -> result.Audit:
    gates = {"InPlacePodVerticalScaling": True, "UserNamespacesSupport": True}
    cluster = Cluster(workers=997, control_planes=3, gates=gates)
    cluster.own_gates = {
        ("cp2", "kube-apiserver"): gates | {"ImageVolume": True},
        ("w417", "kubelet"): {"UserNamespacesSupport": True},
    }
    cluster.refused = {r"w731\b": (503, "no route to host")}
    settings = {
        "kubernetes_version": "1.32.3",
        "control_plane_endpoint": "api.example.com",
        "feature_gates": gates,
        "sysctls": {_LIMIT: 262144},
    }
    variables = {f"lockstep_{k}": Located(v, (f"lockstep_{k}",)) for k, v in settings.items()}
    hosts = build([RawHost(n, n.startswith("cp"), True, variables) for n in cluster.names]).nodes
    with (
        tempfile.TemporaryDirectory() as folder,
        cluster.running(Path(folder)) as kubeconfig,
        connect(str(kubeconfig)) as client,
    ):
        observed = observe(client, 60)
    observed.server = "https://api.example.com:6443"
    return result.judge(observed, hosts, (), [_seen(host) for host in hosts])


if __name__ == "__main__":
    text = page.html(example())
    with browser(1280, 860) as tab:
        tab.set_content(text)
        tab.screenshot(path=Path(__file__).parents[1] / "docs/audit.png")
