"""The filters and the module, on a host with no group of ours and no lockstep_* variable."""

import json
import sys

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.render import yaml_out
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support import PROJECT, lockstep, read_tree, run, write_tree

import lockstep_kubeadm

VERSION = {"kubernetes_version": "1.32.3"}
WORDS = st.text(
    st.characters(categories=("L", "N", "P", "S", "Zs")), max_size=12
) | st.sampled_from(["{{ 7 * 6 }}", "{% raw %}", "no", "1.30", "a: b", "[1]"])
SETTINGS = st.fixed_dictionaries(
    {
        "kubernetes_version": st.sampled_from(["1.29.4", "v1.31.4", "1.34.3"]),
        "control_plane_endpoint": st.sampled_from(["k8s.example.com", "192.0.2.100:8443"]),
        "node_name": st.sampled_from(["one", "2.example.com"]),
        "feature_gates": st.dictionaries(st.sampled_from(["MemoryQoS", "APIResponseCompression"]), st.booleans()),
        "kubelet_configuration__id": st.fixed_dictionaries({"providerID": WORDS}),
        "extra_args": st.just({"kubelet": {"v": 3}}),
    },
    optional={
        "feature_gates__more": st.just("ContextualLogging=true"),
        "node_address": st.just("192.0.2.7"),
        "node_taints": st.just(["a=b:NoExecute"]),
        "pod_subnet": st.just("172.16.0.0/16"),
        "kube_proxy": st.booleans(),
        "swap": st.just("keep"),
        "kubelet_configuration": st.fixed_dictionaries({"maxPods": st.integers(20, 200)}),
    },
)  # fmt: skip
KINDS = [(False, "control-plane"), (False, "both"), (True, "worker"), (True, "control-plane")]


def play(folder, tasks, *options, variables="{}"):
    book = [{"hosts": "mine", "gather_facts": False, "tasks": tasks}]
    hosts = f"[mine]\nbox ansible_connection=local ansible_python_interpreter={sys.executable}"
    write_tree(
        folder, {"play.yml": json.dumps(book), "hosts": hosts, "group_vars/mine.yml": variables}
    )
    return run("ansible-playbook", "-i", folder / "hosts", folder / "play.yml", *options)


def module(**options):
    return {"lockstep.kubeadm.kubeadm_config": options}


def save(template, path):
    return {"copy": {"content": template, "dest": str(path)}}


def by_command(folder, given, join, role):
    variables = {f"lockstep_{name}": value for name, value in given.items()}
    first = {name: value for name, value in variables.items() if "_node_" not in name}
    groups = {
        "kube_control_plane": {"hosts": {"first": first} if join else {}},
        "kube_node": {"hosts": {}},
    }
    if role != "worker":
        groups["kube_control_plane"]["hosts"]["box"] = variables
    if role != "control-plane":
        groups["kube_node"]["hosts"]["box"] = variables
    write_tree(folder, {"one.yml": yaml_out.dump(groups, for_ansible=True)})
    return lockstep("render", "-i", folder / "one.yml", "--host=box").stdout


def test_function_filter_module_and_command_give_the_same_bytes(tmp_path):
    # Hypothesis only draws the cases, since one run of Ansible for all of them is much quicker.
    drawn = []

    @settings(max_examples=12, phases=[Phase.generate])
    @given(SETTINGS)
    def draw(one):
        drawn.append(one)

    draw()
    cases = [(one, *KINDS[number % len(KINDS)]) for number, one in enumerate(drawn)]
    tasks = []
    for n, (_, join, role) in enumerate(cases):
        tasks += [
            module(settings=f"{{{{ cases[{n}] }}}}", join=join, role=role, dest=f"{tmp_path}/module{n}") | {"register": f"r{n}"},
        ]  # fmt: skip
    filtered = [f"cases[{n}] | lockstep.kubeadm.kubeadm_config(join={j}, role='{r}')" for n, (_, j, r) in enumerate(cases)]  # fmt: skip
    returned = [f"r{n}.content" for n in range(len(cases))]
    tasks.append(
        save(
            f"{{{{ [[{', '.join(filtered)}], [{', '.join(returned)}]] | to_json }}}}",
            tmp_path / "texts",
        )
    )
    done = play(tmp_path, tasks, variables=yaml_out.dump({"cases": drawn}, for_ansible=True))
    assert done.returncode == 0, done.stdout
    expected = [lockstep_kubeadm.render(*case) for case in cases]
    assert len(set(expected)) > 8
    assert json.loads((tmp_path / "texts").read_text()) == [expected, expected]
    assert [(tmp_path / f"module{n}").read_text() for n in range(len(cases))] == expected
    assert [by_command(tmp_path, *case) for case in cases] == expected


def test_the_module_honours_check_mode_and_is_idempotent_and_private(tmp_path):
    task = module(settings=VERSION, root=str(tmp_path / "root"), node_name="own")
    assert "+  name: own" in play(tmp_path, [task], "--check", "--diff").stdout
    assert not (tmp_path / "root").exists()
    assert "ok=2    changed=1" in play(tmp_path, [task, task]).stdout
    assert (tmp_path / "root/etc/kubernetes/kubeadm.yaml").stat().st_mode & 0o777 == 0o600


def test_bad_options_are_refused_and_nothing_is_written(tmp_path):
    cases = {
        "absolute path": {"settings": VERSION, "dest": "here"},
        "true or false": {"settings": VERSION, "join": "perhaps"},
        "must be a mapping": {"settings": ["1.32.3"]},
        "mean ImageVolume?": {"settings": VERSION | {"feature_gates": "ImageVolumes=true"}},
        "files": {"files": {}},
        "no host in the group kube_control_plane": {},
    }
    tasks = [
        module(**options, root=str(tmp_path / "root")) | {"ignore_errors": True}
        for options in cases.values()
    ]
    results = play(tmp_path, tasks).stdout.split("\nTASK [")[1:]
    assert [says for says, result in zip(cases, results, strict=True) if says not in result] == []
    assert not (tmp_path / "root").exists()


def test_the_gates_filter_checks_and_warns(tmp_path):
    tasks = [
        {"debug": {"msg": "{{ {'DynamicResourceAllocation': true} | lockstep.kubeadm.feature_gates('1.32') }}"}},
        {"debug": {"msg": "{{ ['ImageVolume=true'] | lockstep.kubeadm.feature_gates('1.30') }}"}},
    ]  # fmt: skip
    done = play(tmp_path, tasks)
    assert '"DynamicResourceAllocation=true"' in done.stdout
    assert "gate-needs-api" in done.stderr
    assert (done.returncode, "arrives in 1.31" in done.stdout) == (2, True)


def test_neither_an_error_nor_a_diff_shows_a_secret(tmp_path):
    vault = VaultLib().encrypt("token: SeCr et", VaultSecret(b"p"))
    write_tree(tmp_path, {"password": "p", "group_vars/all.yml": vault})
    wrong = VERSION | {"cluster_name": "x{{ token }}"}
    right = VERSION | {
        "kubelet_configuration": {"providerID": "{{ token }}"},
        "cluster_configuration": {"apiServer": {"extraEnvs": [{"name": "KEY", "value": "SeCr-2"}]}},
    }
    tasks = [
        module(settings="{{ right }}", dest=f"{tmp_path}/file"),
        module(settings="{{ wrong }}", dest=f"{tmp_path}/file") | {"ignore_errors": True},
        {"debug": {"msg": "{{ wrong | lockstep.kubeadm.kubeadm_config }}"}},
    ]
    options = ("--diff", "--vault-password-file", tmp_path / "password")
    done = play(tmp_path, tasks, *options, variables=json.dumps({"wrong": wrong, "right": right}))
    assert "SeCr" not in done.stdout + done.stderr
    _diff, of_module, of_filter = done.stdout.split("\nTASK [")[1:]
    assert "(hidden)" in of_module
    assert "(hidden)" in of_filter
    assert "name: KEY" in done.stdout
    assert (tmp_path / "file").read_text().count("SeCr") == 2


def test_a_dropped_secret_and_what_a_filter_has_made_of_one_are_not_shown(tmp_path):
    vault = VaultLib().encrypt("token: terCeS-desrever", VaultSecret(b"p"))
    write_tree(tmp_path, {"password": "p", "group_vars/all.yml": vault})
    before = VERSION | {"kubelet_configuration": {"providerID": "{{ token }}", "maxPods": 50}}
    after = VERSION | {"kubelet_configuration": {"maxPods": 60}}
    wrong = VERSION | {"cluster_name": "{{ token | reverse }} x"}
    tasks = [
        module(settings=before, dest=f"{tmp_path}/file"),
        module(settings=after, dest=f"{tmp_path}/file"),
        {"debug": {"msg": "{{ wrong | lockstep.kubeadm.kubeadm_config }}"}},
    ]
    options = ("--diff", "--vault-password-file", tmp_path / "password")
    done = play(tmp_path, tasks, *options, variables=json.dumps({"wrong": wrong}))
    _first, dropped, of_filter = done.stdout.split("\nTASK [")[1:]
    assert ("terCeS" in dropped, "SeCret" in of_filter + done.stderr) == (False, False)
    assert "-providerID: (hidden)" in dropped
    assert "-maxPods: 50" in dropped
    assert "(hidden)" in of_filter


def test_the_text_of_settings_with_a_secret_is_returned_only_under_no_log(tmp_path):
    write_tree(tmp_path, {"password": "a password", "secret.yml": "client: SeCrEt-one"})
    password = ("--vault-password-file", tmp_path / "password")
    assert run("ansible-vault", "encrypt", *password, tmp_path / "secret.yml").returncode == 0

    def with_client(template):
        flags = {
            "kube-apiserver": {"oidc-client-id": template, "oidc-issuer-url": "https://a.example"}
        }
        return module(
            settings={"kubernetes_version": "1.32.3", "extra_args": flags}, dest=f"{tmp_path}/file"
        )

    tasks = [
        with_client("{{ client | replace('one', 'two') }}"),
        with_client("{{ client }}"),
        with_client("{{ client }}") | {"register": "r", "no_log": True},
        save("{{ r.content }}", tmp_path / "text") | {"no_log": True},
    ]
    done = play(tmp_path, tasks, "-v", "--diff", *password, f"-e@{tmp_path}/secret.yml")
    assert (done.returncode, "SeCrEt" in done.stdout + done.stderr) == (0, False), done.stdout
    assert "SeCrEt-one" in (tmp_path / "text").read_text()


@pytest.mark.parametrize(("options", "kind"), [({}, b"Init"), ({"join": True}, b"Join")])
def test_from_the_inventory_it_takes_a_destination_and_returns_the_text(tmp_path, options, kind):
    tasks = [
        module(dest="/own.yaml", **options) | {"register": "r"},
        save("{{ r.content }}", tmp_path / "text"),
    ]
    write_tree(
        tmp_path,
        {"play.yml": json.dumps([{"hosts": "cp1", "gather_facts": False, "tasks": tasks}])},
    )
    done = run("ansible-playbook", "-i", PROJECT / "inventories/demo", tmp_path / "play.yml", "-e", f"demo_folder={tmp_path}/roots")  # fmt: skip
    assert done.returncode == 0, done.stdout
    assert read_tree(tmp_path / "roots") == {"/cp1/own.yaml": (tmp_path / "text").read_bytes()}
    assert b"kind: %bConfiguration" % kind in (tmp_path / "text").read_bytes()


def test_from_the_inventory_it_returns_no_text_that_has_an_environment_value(tmp_path):
    play_file = [{"hosts": "cp1", "gather_facts": False, "tasks": [module(dest="/own.yaml")]}]
    write_tree(tmp_path, {"play.yml": json.dumps(play_file)})
    variables = {
        "demo_folder": f"{tmp_path}/roots",
        "lockstep_cluster_configuration": {
            "apiServer": {"extraEnvs": [{"name": "K", "value": "SeCr"}]}
        },
    }
    done = run("ansible-playbook", "-v", "-i", PROJECT / "inventories/demo", tmp_path / "play.yml", "-e", json.dumps(variables))  # fmt: skip
    assert (done.returncode, "SeCr" in done.stdout + done.stderr) == (0, False), done.stdout
    assert b"SeCr" in read_tree(tmp_path / "roots")["/cp1/own.yaml"]
