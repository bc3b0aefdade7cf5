"""Real kubeadm judges what Lockstep renders."""

import json

import pytest
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kubernetes.version import (
    parse_version,
)
from support import EXAMPLES, found, inventory, lockstep, rendered, run


def validate(programs, text, folder):
    (folder / "kubeadm.yaml").write_text(text)
    return run(programs / "kubeadm", "config", "validate", "--config", folder / "kubeadm.yaml")


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_every_host_of_every_example_is_valid(example, version, programs, tmp_path):
    # kubeadm wants the discovery file to exist, as it does during a join.
    (tmp_path / "discovery").touch()
    join = {"discovery": {"file": {"kubeConfigPath": str(tmp_path / "discovery")}}}
    variables = json.dumps(
        {"lockstep_kubernetes_version": version, "lockstep_join_configuration": join}
    )
    assert (
        lockstep("render", "-i", example, "-e", variables, "--out", tmp_path / "out").returncode
        == 0
    )
    files = list(tmp_path.glob("out/*/kubeadm.yaml"))
    assert files
    for file in files:
        done = validate(programs, file.read_text(), tmp_path)
        assert (done.returncode, "unknown field" in done.stderr) == (0, False), done.stderr


def test_dual_stack_without_kube_proxy_is_valid(version, programs, tmp_path):
    subnets = {
        "pod_subnet": ["10.244.0.0/16", "fd00:1::/56"],
        "service_subnet": "10.96.0.0/16, fd00:2::/112",
    }
    model = inventory(
        {"cp1": {"node_address": "192.0.2.1,2001:db8::1"}},
        kubernetes_version=version,
        kube_proxy=False,
        control_plane_endpoint="2001:db8::9",
        **subnets,
    )
    done = validate(programs, rendered(model).config, tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("field", "variable", "subnet"),
    [
        *(
            ("podSubnet", "pod_subnet", s)
            for s in ("10.244.0.0/24", "10.244.0.0/25", "12.0.0.0/8", "12.0.0.0/7", "10.244.0.1/16")
        ),
        *(
            ("serviceSubnet", "service_subnet", s)
            for s in ("10.96.0.0/28", "10.96.0.0/29", "10.96.0.0/11")
        ),
    ],
)
def test_subnet_sizes_are_judged_as_kubeadm_does(
    version, programs, tmp_path, field, variable, subnet
):
    api = parse_version(version).kubeadm_api
    text = f"apiVersion: {api}\nkind: ClusterConfiguration\nkubernetesVersion: v{version}\nnetworking: {{{field}: {subnet}}}\n"
    done = validate(programs, text, tmp_path)
    assert bool(done.returncode) == bool(
        found(inventory(kubernetes_version=version, **{variable: subnet}).findings)
    ), done.stderr


def test_awkward_text_reaches_the_static_pod_unchanged(version, programs, tmp_path):
    texts = [
        "y",
        "n",
        "off",
        "1e3",
        "0o7",
        "1_000",
        "1.30",
        "~",
        "a: b",
        "x\n---\ny",
        "{{ x }}",
        "é\t#",
        "12:30",
        "",
    ]
    flags = {f"x{n}": text for n, text in enumerate(texts)}
    model = inventory(
        {"cp1": {"node_address": "192.0.2.1"}},
        kubernetes_version=version,
        extra_args={"kube-scheduler": flags},
        allow=["flag-unknown"],
    )
    (tmp_path / "kubeadm.yaml").write_text(rendered(model).config)
    phase = (
        "init",
        "phase",
        "control-plane",
        "scheduler",
        "--dry-run",
        "--config",
        tmp_path / "kubeadm.yaml",
    )
    assert (
        run("env", f"KUBEADM_INIT_DRYRUN_DIR={tmp_path}", programs / "kubeadm", *phase).returncode
        == 0
    )
    pod = run(
        programs / "kubectl",
        "label",
        "--local",
        "-f",
        next(tmp_path.rglob("kube-scheduler.yaml")),
        "a=b",
        "-ojson",
    )
    assert set(json.loads(pod.stdout)["spec"]["containers"][0]["command"]) >= {
        f"--{k}={v}" for k, v in flags.items()
    }


def test_the_pause_image_is_the_one_that_kubeadm_expects(version, programs):
    images = run(
        programs / "kubeadm", "config", "images", "list", "--kubernetes-version", version
    ).stdout.split()
    assert f"registry.k8s.io/pause:{parse_version(version).pause_tag}" in images
