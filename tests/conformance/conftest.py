import os

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils import processes
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe import survey
from ansible_collections.lockstep.kubeadm.tools import binaries
from scratch_cluster import Cluster

_GENERATORS = (survey.generate, survey.generate_shared)
_MADE = {}


@pytest.fixture(params=binaries.VERSIONS)
def version(request):
    return request.param


@pytest.fixture
def programs(version):
    return binaries.kubernetes(version)


def _remembered(generate, version):
    """Most tests have kubeadm make the same files."""

    def call(machine, *arguments, **options):
        key = repr((generate.__name__, version, arguments, options))
        if key not in _MADE:
            _MADE[key] = generate(machine, *arguments, **options)
        return dict(_MADE[key])

    return call


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    def make(hosts=None, version="1.32.3", **options):
        # Other tests run real API servers on this machine.
        monkeypatch.setattr(processes, "find", lambda program: [])
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("PATH", f"{binaries.kubernetes(version)}:{os.environ['PATH']}")
        for generate in _GENERATORS:
            monkeypatch.setattr(survey, generate.__name__, _remembered(generate, version))
        return Cluster(tmp_path, hosts, kubernetes_version=version, **options)

    return make
