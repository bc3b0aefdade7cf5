"""No finding shows a vaulted value, a URL's login or an environment value."""

import json
import sys

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret
from support import lockstep, playbook, run, write_tree

HOSTS = "[kube_control_plane]\ncp1 ansible_connection=local\n"
VERSION = 'lockstep_kubernetes_version: "1.32.3"\n'


def encrypted(text):
    return VaultLib().encrypt(text, VaultSecret(b"p")).decode()


def inline(text):
    return "!vault |\n" + "".join(f"    {line}\n" for line in encrypted(text).splitlines())


@pytest.fixture
def source(tmp_path):
    """Each variable is wrong, and each secret has SeCr in it, which is U2VDc in base64."""
    quotes = "SeCr'et\\\""
    plain = f"""{VERSION}
lockstep_cluster_name: {inline("SeCr inline")}
own: {inline(quotes)}
lockstep_cluster_ca: "sha256:{{{{ own }}}}"
indirect: "{{{{ from_file.token | b64encode }}}}"
lockstep_cni_bin_dir: "{{{{ indirect }}}}"
lockstep_packages: "{{{{ groups[from_file.token] }}}}"
lockstep_pod_subnet: {inline("10.1.0.0/16,SeCr-second")}
lockstep_node_name: "{{{{ lookup('file', '{tmp_path}/text') }}}}"
lockstep_swap: "{{{{ mixed.shown }}}}"
mixed:
  shown: not-a-secret
  other: {inline("SeCr-unused")}
lockstep_registry_mirrors:
  docker.io: ["https://me:SeCr/et@mirror.example", "https://SeCr@mirror.example"]
  me:SeCr@quay.io: []
lockstep_control_plane_endpoint: https://me:SeCr@api.example
lockstep_cluster_configuration:
  apiServer:
    extraEnvs: API_KEY=SeCr-environment
"""
    vault = (
        "from_file: {token: SeCr-file}\nlockstep_drain: SeCr-whole\nlockstep_timeout: 77777777\n"
    )
    files = {
        "password": "p",
        "text": encrypted("SeCr-lookup"),
        "i/hosts": HOSTS,
        "i/group_vars/all/plain.yml": plain,
        "i/group_vars/all/vault.yml": encrypted(vault),
    }
    return write_tree(tmp_path, files) / "i", "--vault-password-file", tmp_path / "password"


def assert_hidden(done):
    output = done.stdout + done.stderr
    assert [line for line in output.splitlines() if "SeCr" in line] == []
    assert "U2VDc" not in output
    assert "77777777" not in output
    for shown in (
        "not-a-secret",
        "cluster_name",
        "cluster_ca",
        "cni_bin_dir",
        "drain",
        "extraEnvs",
        "docker.io",
    ):
        assert shown in output


def test_a_command_shows_no_secret(source):
    done = lockstep("lint", "-i", *source, "--format=json")
    assert len(json.loads(done.stdout)["findings"]) >= 14
    assert_hidden(done)


def test_a_failed_task_shows_no_secret(source):
    done = playbook("render", *source, "-vvv")
    assert done.returncode == 2
    assert_hidden(done)


def test_the_cluster_knows_the_vaulted_texts_of_every_host(tmp_path):
    flags = 'lockstep_extra_args: {kubelet: {provider-id: "id-{{ token }}", v: "2"}}\n'
    files = {
        "password": "p",
        "i/hosts": f"{HOSTS}[kube_node]\nw1\n",
        "i/group_vars/all.yml": VERSION,
        "i/host_vars/w1.yml": f"{flags}token: {inline('SeCr')}unused: {inline('other')}",
    }
    write_tree(tmp_path, files)
    script = """
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.cli import load, main
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory.build import build
print(*sorted(build(load.read(main.parser().parse_args())).cluster.secrets))
"""
    done = run(
        "python", "-c", script, "lint", "-i", "i", "--vault-pass-file=password", cwd=tmp_path
    )
    assert done.stdout.split() == ["SeCr", "id-SeCr"], done.stderr


def test_a_vaulted_file_is_opened_written_for_root_alone_and_never_shown(tmp_path):
    flags = "lockstep_extra_args: {kube-apiserver: {token-auth-file: {src: ../tokens.csv}}}\n"
    files = {"own/hosts": HOSTS, "own/group_vars/all.yml": VERSION + flags, "password": "p"}
    write_tree(tmp_path, {**files, "tokens.csv": encrypted("SeCr,admin,1\n")})
    assert "no vault password" in lockstep("lint", "-i", tmp_path / "own").stdout
    options = ("--diff", "-vvv", "--vault-password-file", tmp_path / "password")
    done = playbook(
        "render",
        tmp_path / "own",
        *options,
        lockstep_root=str(tmp_path / "root"),
        ansible_python_interpreter=sys.executable,
    )
    assert (done.returncode, "SeCr" in done.stdout + done.stderr) == (0, False), done.stdout[-2000:]
    (shipped,) = (tmp_path / "root/etc/kubernetes/lockstep").iterdir()
    assert (shipped.read_text(), shipped.stat().st_mode & 0o777) == ("SeCr,admin,1\n", 0o600)
