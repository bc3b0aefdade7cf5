"""An error is earned: the real binaries refuse what Lockstep calls one, and accept the rest."""

import pytest
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kubernetes import schemas
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.kubernetes.version import (
    dotted,
    parse_version,
)
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.model.config import CONTROL_PLANE
from ansible_collections.lockstep.kubeadm.tools import binaries, gates
from ansible_collections.lockstep.kubeadm.tools import schemas as generator
from support import KUBELET, cluster, flags, found, lint, run

PROXY = "---\napiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\n"
BODIES = [
    "apiServer: {timeoutForControlPlane: 5m}", "apiServer: {extraArgs: {v: '1'}}", "apiServer: {extraArgs: {v: 1}}",
    "apiServer: {extraArgs: [{name: v, value: '1'}]}", "apiServer: {extraArgs: [{name: v, value: true}]}",
    "apiServer: {certSANs: a}", "apiServer: {certSans: [a]}", "apiServer:", "clusterName: y", "clusterName: 1e3",
    "clusterName: 12:30", "clusterName: 2020-01-01", "clusterName: a\nclusterName: b", "proxy: {disabled: true}",
    "apiServer: &a {}\nscheduler: {<<: *a}", "featureGates: {Nope: true}", "a: [",
    *(KUBELET + field for field in (
        "maxPods: 1.0", "maxPods: 1.5", "maxPods: '1'", "maxPods: 9999999999", "maxPods: 0x10", "failSwapOn: n", "syncFrequency: 10",
        "syncFrequency: 1d", "syncFrequency: 1.5h", "podLogsDir: /l", "failCgroupV1: true", "singleProcessOOMKill: true",
        "kubeReserved: {cpu: 1}", "logging: {flushFrequency: 5s}", "featureGates: {NodeSwap: 'true'}",
    )),
    f"{PROXY}udpIdleTimeout: 1s", f"{PROXY}conntrack: {{min: null}}",
]  # fmt: skip


def test_a_documents_shape_is_judged_as_kubeadm_does(version, programs, tmp_path):
    texts = [cluster(version, body) for body in BODIES]
    # A file for 1.30 may be meant for kubeadm 1.31, which reads v1beta4.
    apis = ("v1beta2", "v1beta3", "v1", *([] if version.startswith("1.30") else ["v1beta4"]))
    texts += [cluster(version, api=api) for api in apis]
    texts += [cluster(version).replace(version, version[:4]), f"{cluster(version)}---\na: 1\n"]
    for text in texts:
        errors = found(lint(tmp_path, text))
        done = run(programs / "kubeadm", "config", "validate", "--config", tmp_path / "k.yaml")
        # Of a component's unknown field, some versions only say so.
        assert bool(errors) == bool(done.returncode or "unknown field" in done.stderr), (
            f"{text}\n{errors}\n{done.stderr}"
        )


def test_file_form_warns_exactly_where_kubeadm_chokes(version, programs, tmp_path):
    forms = (
        "# a\n---\n{}",
        "---\n# a\n{}",
        "{}---\n",
        "{}---\n\n",
        "{}---\n# a\n",
        "---\n---\n{}",
        "\n---\n{}",
        "\ufeff{}",
        "{}...\n",
    )
    for text in (form.format(cluster(version)) for form in forms):
        warned = bool(lint(tmp_path, text))
        assert warned == bool(
            run(
                programs / "kubeadm", "config", "validate", "--config", tmp_path / "k.yaml"
            ).returncode
        ), repr(text)


@pytest.mark.parametrize("component", [*CONTROL_PLANE, "kubelet"])
def test_the_flag_parser_agrees_on_each_flag_that_comes_or_goes(version, programs, component):
    known = schemas.flags(parse_version(version).minor, component)
    everywhere = [set(schemas.flags(minor, component)) for minor in schemas.measured()]
    for flag in {"nope", *set.union(*everywhere) - set.intersection(*everywhere)}:
        # With --help, the program ends before it starts anything.
        assert ("unknown flag" in gates.output(programs / component, f"--{flag}=1", "--help")) == (
            flag not in known
        ), flag


def test_the_generator_rebuilds_the_data(version, programs):
    assert (
        gates.as_text(generator.measure(programs))
        == (schemas.DATA / f"{dotted(parse_version(version).minor)}.json").read_text()
    )
    assert (
        gates.as_text(generator.measure_files(programs))
        == (schemas.FILES / f"{dotted(parse_version(version).minor)}.json").read_text()
    )


@pytest.mark.parametrize(
    ("version", "flag", "value", "code", "says"),
    [
        (
            "1.31.4",
            "runtime-config",
            "resource.k8s.io/v1alpha2=true",
            "api-version",
            "not been registered",
        ),
        (
            "1.31.4",
            "runtime-config",
            "resource.k8s.io/v1alpha2=false",
            "api-version",
            "not been registered",
        ),
        (
            "1.31.4",
            "feature-gates",
            "AuthorizeNodeWithSelectors=true",
            "gate-needs-gate",
            "AuthorizeWithSelectors",
        ),
        ("1.32.3", "feature-gates", "ImageVolume=yes", "gate-value", "invalid"),
        (
            "1.32.3",
            "encryption-provider-config",
            "/etc/kubernetes/not-there.yaml",
            "volume-missing",
            "no such file",
        ),
    ],
)
def test_a_real_api_server_exits_on_what_is_called_an_error(
    tmp_path, version, flag, value, code, says
):
    assert {
        kind
        for kind, _ in found(lint(tmp_path, cluster(version, flags("apiServer", **{flag: value}))))
    } == {code}
    with pytest.raises(RuntimeError, match=says):
        gates.api_server_metrics(binaries.kubernetes(version), f"--{flag}={value}")
