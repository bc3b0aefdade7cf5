import json

import pytest
from lab.home import RUNNING

# What the inventory must lead to. A minimum that the machine exceeds keeps the higher value.
WANTED = {
    "vm.max_map_count": "262144",
    "fs.inotify.max_user_instances": "4096",
    "fs.inotify.max_user_watches": "524288",
    "vm.swappiness": "1",
    "net.ipv4.conf.all.log_martians": "1",
    "net.core.rmem_max": "16777216",
    "kernel.msgmax": "65536",
    "net.ipv4.conf.eth0.proxy_arp": "1",
    "fs.aio-max-nr": "1048576",
    "net.netfilter.nf_conntrack_max": "524288",
    "net.ipv4.tcp_rmem": "8192 131072 16777216",
    "net.ipv4.conf.all.accept_redirects": "1",
    "net.ipv4.ip_forward": "1",
    "net.bridge.bridge-nf-call-iptables": "1",
}


@pytest.fixture
def vm(node):
    return node("vm")


@pytest.fixture
def wanted():
    return WANTED


@pytest.fixture
def read(vm):
    """Values from /proc/sys, in one command."""

    def call(keys):
        rows = vm.run("sysctl -e " + " ".join(keys)).stdout.splitlines()
        return {
            key: " ".join(value.split()) for key, _, value in (row.partition(" = ") for row in rows)
        }

    return call


@pytest.fixture
def predict(play, tmp_path):
    """The info module's answers for some keys, or for all that are set."""

    def call(keys=()):
        tasks = [
            {
                "lockstep.kubeadm.kernel_info": {"keys": list(keys)},
                "become": True,
                "register": "info",
            },
            {
                "copy": {"content": "{{ info | to_json }}", "dest": f"{tmp_path}/info"},
                "delegate_to": "localhost",
            },
        ]
        (tmp_path / "info.yml").write_text(
            json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}])
        )
        run = play(tmp_path / "info.yml")
        assert run.ok, str(run)
        return json.loads((tmp_path / "info").read_text())

    return call


@pytest.fixture
def prediction_file():
    """Carries a prediction across the reboot."""
    return RUNNING / "prediction.json"
