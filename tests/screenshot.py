"""Make docs/audit.png: the report's page for 1,000 simulated nodes, a few of them changed by hand.

python tests/screenshot.py

The judging and the page are the product's. The cluster and the hosts' facts are simulated.
"""

import contextlib
import shutil
import tempfile
from pathlib import Path

from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Finding
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.gather import observe
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.host import HostAudit
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.audit import page, result
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.audit.hosts import HostReading
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kube.client import connect
from playwright.sync_api import sync_playwright
from simulation.loopback import Loopback, change_by_hand, healthy
from support import inventory

_LIMIT = "vm.max_map_count"


def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


@contextlib.contextmanager
def browser(width=1280, height=800):
    if not (program := chromium()):
        raise SystemExit("This needs Chromium on the PATH: apt-get install chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program) as started,
    ):
        yield started.new_page(viewport={"width": width, "height": height})


def _seen(host):
    if host.name == "w731":
        return HostReading(host, error="No route to host.")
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
    swap = {"live": [], "next_boot": []}
    return HostReading(
        host, HostAudit({"sysctls": sysctls, "modules": [], "swap": swap}, [rival] * lost)
    )


def example():
    gates = {"InPlacePodVerticalScaling": True, "UserNamespacesSupport": True}
    cluster = healthy(workers=997, control_planes=3, gates=tuple(gates))
    change_by_hand(cluster, "cp2", "kube-apiserver", gates=gates | {"ImageVolume": True})
    change_by_hand(cluster, "w417", "kubelet", gates={"UserNamespacesSupport": True})
    loopback = Loopback(cluster, refused={r"w731\b": (503, "no route to host")})
    own = {name: {} for name in cluster.hosts}
    hosts = inventory(own, **cluster.variables, sysctls={_LIMIT: 262144}).nodes
    with (
        tempfile.TemporaryDirectory() as folder,
        loopback.running(Path(folder)) as kubeconfig,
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
