import os

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils import processes
from ansible_collections.lockstep.kubeadm.tools import binaries
from scratch_cluster import Cluster


@pytest.fixture(params=binaries.VERSIONS)
def version(request):
    return request.param


@pytest.fixture
def programs(version):
    return binaries.kubernetes(version)


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    def make(hosts=None, version="1.32.3", **options):
        # Other tests run real API servers on this machine.
        monkeypatch.setattr(processes, "find", lambda program: [])
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("PATH", f"{binaries.kubernetes(version)}:{os.environ['PATH']}")
        return Cluster(tmp_path, hosts, kubernetes_version=version, **options)

    return make
