"""The order of restarts, for any mixture of changes."""

import json

from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster import settings
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cluster.model import Edit, Texts
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.rolling import order
from hypothesis import given
from hypothesis import strategies as st

API, MINOR = "kube-apiserver", (1, 32)
DEFAULTS = {"ImageVolume": False, "ContextualLogging": True, "InPlacePodVerticalScaling": False}
GATES = st.dictionaries(st.sampled_from(sorted(DEFAULTS)), st.booleans())


def manifest(gates):
    flags = [
        f"--feature-gates={','.join(f'{n}={str(on).lower()}' for n, on in gates.items())}"
    ] * bool(gates)
    return json.dumps({"spec": {"containers": [{"command": [API, "--v=2", *flags]}]}})


def edit(component, before, after):
    texts = Texts(manifest(before), manifest(after))
    return Edit(component, *(settings.of_pod(component, text) for text in texts), {"file": texts})


@given(GATES, GATES, st.integers(1, 3), st.integers(0, 7), st.integers(1, 4))
def test_no_component_ever_has_a_gate_that_an_api_server_lacks(
    before, after, masters, workers, batch
):
    control_plane = [f"cp{n}" for n in range(masters)]
    edits = {host: [edit(c, before, after) for c in (API, "kubelet")] for host in control_plane}
    edits |= {f"w{n}": [edit("kubelet", before, after)] for n in range(workers)}
    files = {(host, e.component): manifest(before) for host, own in edits.items() for e in own}

    def on(key):
        given = settings.gates(settings.of_pod(key[1], files[key]))
        return {name for name, value in (DEFAULTS | given).items() if value}

    for step in order.batches(MINOR, edits, control_plane, batch):
        assert len(step) <= (1 if set(step) & set(control_plane) else batch)
        for host, own in step.items():
            for one in own:
                assert files[host, one.component] == one.files["file"].before
                files[host, one.component] = one.files["file"].after
        served = set.intersection(*(on((host, API)) for host in control_plane))
        assert all(on(key) <= served for key in files if key[1] != API)
    assert set(files.values()) == {manifest(after)}


@given(
    st.lists(
        st.sampled_from(["--a=1", "--a=2", "--b", "--c=x=y", "--feature-gates=A=true, B=0"]),
        unique=True,
    ),
    st.randoms(),
)
def test_the_order_of_flags_is_no_difference_and_a_missing_one_is(flags, chance):
    one = settings.of_flags(API, flags)
    chance.shuffle(flags)
    assert settings.differing(one, settings.of_flags(API, flags)) == []
    assert bool(settings.differing(one, settings.of_flags(API, flags[1:]))) == bool(flags)


def test_between_its_two_restarts_an_api_server_serves_the_old_apis_and_the_new():
    def text(gate, api):
        flags = [f"--feature-gates={gate}=true", f"--runtime-config={api}=true"]
        return json.dumps({"spec": {"containers": [{"command": [API, *flags]}]}})

    texts = Texts(text("ImageVolume", "old/v1"), text("DynamicResourceAllocation", "new/v1"))
    both = Edit(API, *(settings.of_pod(API, t) for t in texts), {"file": texts})
    first = order.batches(MINOR, {"cp1": [both], "w1": [edit("kubelet", {}, {})]}, ["cp1"], 1)[0]
    assert "--runtime-config=old/v1=true,new/v1=true" in first["cp1"][0].files["file"].after
