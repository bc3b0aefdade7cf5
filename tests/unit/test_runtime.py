import tomllib

import pytest
from ansible_collections.lockstep.kubeadm.plugins.module_utils.findings import Refusal
from ansible_collections.lockstep.kubeadm.plugins.module_utils.machine import Machine
from ansible_collections.lockstep.kubeadm.plugins.module_utils.observe.containerd import (
    CONFIG,
    PROXY_VALUES,
    effective,
    release,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.model.config import leaves
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.render import containerd as runtime
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.render.registries import Registries
from hypothesis import example, given
from hypothesis import strategies as st

WANTED = runtime.Wanted("r/pause:9", "/opt/cni/bin", Registries(), {})
CRI, IMAGES = "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.images"
MIRRORS = {"quay.io": ("https://m",)}
PIECES = [
    "[debug]\nlevel = 'info' # mine\n",
    f'[plugins."{CRI}"]\nsandbox_image = "old"\nmax_concurrent_downloads = 9\n',
    f"  [plugins.'{CRI}'.cni]\n    bin_dir = '/usr/lib/cni'\n    conf_dir = '/x'\n",
    f'[plugins."{CRI}".containerd.runtimes.kata]\nruntime_type = "io.containerd.kata.v2"\n',
    f'[plugins."{CRI}".containerd.runtimes.runc]\noptions = {{BinaryName = "crun"}}\n',
    f'[plugins."{CRI}".registry.mirrors."docker.io"]\nendpoint = ["https://m"]\n',
    '[plugins."io.containerd.internal.v1.opt"]\npath = "/o"\n',
]


def files(text, version="1.7.24", wanted=WANTED, **present):
    observed = {"version": version, "files": {CONFIG: text, **present}}
    return runtime.files(wanted._replace(version=release(version)), observed).texts


@given(
    st.lists(st.sampled_from(PIECES), unique=True),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "\ufeff"]),
)
def test_the_users_settings_stay_and_a_second_edit_changes_nothing(pieces, newline, mark):
    text = "version = 2\n" + "".join(pieces)
    edited = files(mark + text.replace("\n", newline))[CONFIG]
    after = dict(leaves(tomllib.loads(edited)))
    assert {path[-1] for path, value in leaves(tomllib.loads(text)) if after[path] != value} <= {
        "sandbox_image",
        "bin_dir",
    }
    assert (
        after["plugins", CRI, "containerd", "runtimes", "runc", "options", "SystemdCgroup"] is True
    )
    assert (("plugins", CRI, "registry", "config_path") in after) == ("mirrors" not in text)
    assert ("# mine" in edited) == ("# mine" in text)
    assert files(edited)[CONFIG] == edited


def test_containerd_2_gets_its_own_format():
    config = tomllib.loads(files('disabled_plugins = ["cri"]\n', "2.1.4")[CONFIG])
    assert (config["version"], config["disabled_plugins"]) == (3, [])
    assert config["plugins"]["io.containerd.cri.v1.images"]["pinned_images"] == {
        "sandbox": "r/pause:9"
    }
    assert config["plugins"]["io.containerd.cri.v1.runtime"]["cni"] == {"bin_dir": "/opt/cni/bin"}


def test_a_list_of_plugin_folders_gains_ours():
    text = "version = 3\n[plugins.'io.containerd.cri.v1.runtime'.cni]\nbin_dir = ''\nbin_dirs = ['/usr/lib/cni']\n"
    cni = tomllib.loads(files(text, "2.1.4")[CONFIG])["plugins"]["io.containerd.cri.v1.runtime"][
        "cni"
    ]
    assert cni == {"bin_dir": "", "bin_dirs": ["/opt/cni/bin", "/usr/lib/cni"]}


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("version = 2\nroot = \n", "line 2"),
        ("[plugins.cri]\n", "first format"),
        ('version = "2"\n', "no quotes"),
        ("version = 2\n" + PIECES[5], "old kind"),
    ],
)
def test_what_cannot_be_merged_is_refused(text, says):
    with pytest.raises(Refusal, match=says):
        files(text, wanted=WANTED._replace(registries=Registries(MIRRORS)))


def test_only_our_own_mirror_files_are_replaced_or_removed():
    ours, theirs = (f"/etc/containerd/certs.d/{name}/hosts.toml" for name in ("a.io", "b.io"))
    text = files(
        "", wanted=WANTED._replace(registries=Registries({"a.io": ("https://m/v2/project",)}))
    )[ours]
    assert tomllib.loads(text)["host"]["https://m/v2/project"]["override_path"] is True
    dropped = files("", **{ours: text, theirs: "server = 'x'"})
    assert (dropped[ours], theirs in dropped) == (None, False)
    with pytest.raises(Refusal, match="not Lockstep's"):
        files(
            "",
            wanted=WANTED._replace(registries=Registries({"b.io": ("https://m",)})),
            **{theirs: "server = 'x'"},
        )


@given(st.text(st.characters(codec="utf-8")))
@example("\U0001f600\x7f")
def test_a_mirrors_url_stays_text(path):
    url = f"https://m/{path}"
    written = files("", wanted=WANTED._replace(registries=Registries({"a.io": (url,)})))
    assert list(tomllib.loads(written["/etc/containerd/certs.d/a.io/hosts.toml"])["host"]) == [url]


def test_a_proxys_password_stays_text():
    assert (
        files("", wanted=WANTED._replace(proxy={"A": 'http://u:$x"@h'}))[PROXY_VALUES]
        == 'A="http://u:\\$x\\"@h"\n'
    )


def test_a_setting_that_an_import_overrides_is_refused():
    edited = files("")[CONFIG]
    runtime.judge(edited, WANTED, edited)
    with pytest.raises(Refusal, match=r"(?s)SystemdCgroup.*nvidia"):
        runtime.judge(
            'imports = ["/nvidia.toml"]\n' + edited.replace("= true", "= false"), WANTED, edited
        )


@pytest.mark.parametrize(("form", "table"), [(2, CRI), (3, IMAGES)])
@pytest.mark.parametrize(
    ("version", "folders", "mirrors", "local"),
    [
        ("2.1.0", "/a:/b", MIRRORS, True),
        ("2.2.1", "/etc/containerd/certs.d:/etc/docker/certs.d", MIRRORS, True),
        ("2.0.6", "/a:/b", MIRRORS, None),
        ("2.1.0", "/a", MIRRORS, None),
        ("2.1.0", "/a:/b", {}, None),
    ],
)
def test_mirrors_in_one_of_several_folders_are_not_left_to_the_transfer_service(
    form, table, version, folders, mirrors, local
):
    text = f'version = {form}\n[plugins."{table}".registry]\nconfig_path = "{folders}"\n'
    wanted = WANTED._replace(registries=Registries(mirrors))
    edited = files(text, version, wanted)[CONFIG]
    plugins = tomllib.loads(edited)["plugins"]
    assert plugins[table]["registry"]["config_path"] == folders
    assert plugins.get(IMAGES, {}).get("use_local_image_pull") is local
    assert files(edited, version, wanted)[CONFIG] == edited


@pytest.mark.parametrize(
    ("version", "verb"),
    [("1.7.24", "dump"), ("2.0.0", "migrate"), ("2.0.5", "migrate"), ("2.0.6", "dump")],
)
def test_containerd_is_asked_with_the_command_that_reads_an_older_format(
    tmp_path, monkeypatch, version, verb
):
    program = tmp_path / "containerd"
    program.write_text('#!/bin/sh\necho "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert effective(Machine(), None, version) == f"config {verb}\n"
