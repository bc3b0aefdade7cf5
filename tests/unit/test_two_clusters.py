"""A host that a restore has left out comes back with its data."""

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kube.etcd import EtcdMember
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.overview import (
    EtcdState,
    Overview,
)
from facts import member, site_of
from support import found, inventory


@pytest.mark.parametrize(
    ("ids", "refused"),
    [
        ({"cp1": "abc", "cp2": "x", "cp3": "abc"}, True),
        ({"cp1": "abc", "cp2": "abc", "cp3": "abc"}, False),
        # They were read just before and after a member left.
        ({"cp1": "abc", "cp2": "ab", "cp3": "ab"}, False),
    ],
)
def test_hosts_with_no_member_of_etcd_in_common_are_refused(ids, refused):
    model = inventory({name: {} for name in ids}, control_plane_endpoint="lb:6443")
    states = {
        name: EtcdState(True, [EtcdMember(one, id=one) for one in own]) for name, own in ids.items()
    }
    facts = {name: member(model, name, cluster=Overview(etcd=states[name])) for name in ids}
    assert (("host-remains", "etcd") in found(site_of(model, facts).layout.findings)) == refused
