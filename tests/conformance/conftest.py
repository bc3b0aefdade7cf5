import pytest
from ansible_collections.lockstep.kubeadm.tools import binaries


@pytest.fixture(params=binaries.VERSIONS)
def version(request):
    return request.param


@pytest.fixture
def programs(version):
    return binaries.kubernetes(version)
