"""Logins, CAs and other settings in containerd's files."""

import tomllib

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.containerd import CONFIG
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.model.config import leaves
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.render import containerd as runtime
from ansible_collections.lockstep.kubeadm.tools import pki
from hypothesis import given
from hypothesis import strategies as st
from support import found, inventory

CRI, IMAGES = "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.images"
OWN = f'version = 2\n# mine\n[debug]\nlevel = "info"\n[plugins."{CRI}"]\nmax_concurrent_downloads = 3\n'
HOSTS, CA = "/etc/containerd/certs.d/{}/hosts.toml", pki.issue("CN=registry").pem
SETTINGS = [
    {"debug": {"level": "debug"}},
    {"oom_score": -999},
    {"metrics": {"address": "127.0.0.1:1338"}},
    {"plugins": {CRI: {"max_concurrent_downloads": 9, "sandbox_image": "own/pause:1"}}},
]


def wanted(files, version="1.7.24", **variables):
    model, observed = inventory(**variables), {"version": version, "pause": None, "files": files}
    assert not found(model.findings)
    return runtime.wanted(model.cluster, model.hosts["w1"], observed), observed


def made(files, version="1.7.24", **variables):
    return runtime.files(*wanted(files, version, **variables)).texts


@given(
    st.lists(st.sampled_from(SETTINGS), max_size=3),
    st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), min_size=1),
)
def test_settings_and_logins_are_merged_and_go_again_with_no_trace(steps, password):
    plain = text = made({CONFIG: OWN})[CONFIG]
    logins = {"docker.io": {"username": "me", "password": password}}
    for settings in steps:
        given = {"containerd_configuration": settings, "registry_logins": logins}
        text = made({CONFIG: text}, **given)[CONFIG]
        config = tomllib.loads(text)
        assert dict(leaves(settings)).items() <= dict(leaves(config)).items()
        assert (
            config["plugins"][CRI]["registry"]["configs"]["registry-1.docker.io"]["auth"][
                "password"
            ]
            == password
        )
        assert made({CONFIG: text}, **given)[CONFIG] == text
    after = made({CONFIG: text})[CONFIG]
    assert (tomllib.loads(after), "Lockstep" in after) == (tomllib.loads(plain), False)


def test_a_former_password_is_not_kept_and_a_new_file_has_its_releases_format():
    def login(password):
        return {"registry_logins": {"r.example": {"username": "me", "password": password}}}

    first = made({CONFIG: None}, "2.1.4", **login("first-secret"))[CONFIG]
    assert "r.example" in tomllib.loads(first)["plugins"][IMAGES]["registry"]["configs"]
    by_hand = first.partition("\n")[2]
    assert "first-secret" not in made({CONFIG: by_hand}, "2.1.4", **login("second"))[CONFIG]
    assert "first-secret" not in made({CONFIG: first}, "2.1.4", **login("second"))[CONFIG]


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"plugins": {CRI: {"containerd": {"runtimes": {"runc": {"options": {"SystemdCgroup": False}}}}}}}, "SystemdCgroup"),
        ({"plugins": {IMAGES: {"snapshotter": "zfs"}}}, "has version 2"),
        ({"version": 3}, "another version"),
    ],
)  # fmt: skip
def test_a_setting_that_cannot_work_is_refused(settings, says):
    with pytest.raises(Refusal, match=says):
        made({CONFIG: OWN}, containerd_configuration=settings)


def test_a_setting_that_containerd_does_not_show_is_refused():
    want, observed = wanted({CONFIG: OWN}, containerd_configuration={"debug": {"levle": "debug"}})
    text = runtime.files(want, observed).texts[CONFIG]
    runtime.judge(text, want, text)
    with pytest.raises(Refusal, match=r"would not use debug\.levle"):
        runtime.judge(text.replace('levle = "debug"', ""), want, text)


def test_a_ca_serves_its_registry_and_its_mirror_and_goes_when_dropped():
    mirrors = {"docker.io": ["https://m.example:5000", "https://other.example"]}
    files = made(
        {CONFIG: OWN}, registry_mirrors=mirrors, registry_cas={"m.example:5000": {"content": CA}}
    )
    through, own = (
        tomllib.loads(files[HOSTS.format(name)]) for name in ("docker.io", "m.example:5000")
    )
    assert [files.get(host.get("ca")) for host in through["host"].values()] == [CA, None]
    assert (files[own["ca"]], list(own["host"])) == (CA, ["https://m.example:5000"])
    assert made(files, registry_mirrors=mirrors)[own["ca"]] is None


def test_a_ca_by_hand_stays_until_the_inventory_has_one_or_lets_it_go():
    path, mirrors = HOSTS.format("a.io"), {"a.io": ["https://m.example"]}
    files = made({CONFIG: OWN}, registry_mirrors=mirrors)
    files[path] += 'ca = "/etc/ssl/own.pem"\n'

    def fate(**variables):
        want, observed = wanted(files, **variables)
        texts, hand_edits = runtime.files(want, observed)
        return [finding.severity for finding in hand_edits], "own.pem" in (texts[path] or "")

    assert fate(registry_mirrors=mirrors) == (["warning"], True)
    assert fate(registry_mirrors={"a.io": ["https://n.example"]}) == (["error"], True)
    assert fate() == (["error"], True)
    assert fate(registry_mirrors=mirrors, allow=[f"hand-edit:{path}"]) == (["warning"], False)
    assert fate(registry_mirrors=mirrors, registry_cas={"m.example": {"content": CA}}) == (
        [],
        False,
    )
