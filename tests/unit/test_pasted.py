"""Variables as people paste and mistype them, and the user's own that only look like that."""

import random

import pytest
import yaml
from ansible_collections.lockstep.kubeadm.plugins.plugin_utils.inventory import names, pasted

GATES = "lockstep_feature_gates:\n"
CLEAN = """\
own: {title: "x"}
lockstep_kubernetes_version: "1.33.4"
lockstep_feature_gates:
  ImageVolume: true
lockstep_extra_args:
  kube-apiserver:
    event-ttl: 3h
lockstep_kernel_modules:
- ip_vs
lockstep_node_labels: {rack: a, row: b}
"""


def faults(text):
    return [(f.line, f.message) for f in pasted.in_a_file_that_loads(text, "all.yml")]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (GATES + "\u2003\u2003ImageVolume: true", 2, "begins with U+2003"),
        (GATES + "\u3000ImageVolume: true", 2, "begins with U+3000"),
        (GATES + "\u3164\u3164ImageVolume: true", 2, "begins with U+3164"),
        (GATES + "  A: true\r\n\r\n# Off\r\n\xa0\xa0ImageVolume: true\r\n", 5, "begins with U+00A0"),
        (GATES + "  Image\xadVolume: true", 2, "U+00AD (soft hyphen)"),
        (GATES + "  ImageVolume: true\u200b", 2, "U+200B (zero width space)"),
        (GATES + "  ImageVolume: true\xa0# Why", 2, "U+00A0"),
        (GATES + "  Imag\u0435Volume: true", 2, "cyrillic"),
        (GATES + "  ImageVolume\uff1atrue", 2, "in place of a plain colon"),
        ("a: 1\n\ufeff" + GATES, 2, "U+FEFF"),
        ("lockstep_kubernetes_version: \u201c1.33.4\u201d", 1, "in place of a plain quotation mark"),
        ("lockstep_kernel_modules:\n  \u2013 ip_vs", 2, "in place of a plain hyphen"),
        ("lockstep_extra_args:\n  etcd:\n    log\u2011level: warn", 3, "in place of a plain hyphen"),
        ("lockstep_network_charts:\n- name: a\n  values:\n  \xa0\xa0b: 1", 4, "begins with U+00A0"),
        ("[kube_node]\nw1 lockstep_swap=keep\xa0lockstep_drain=true", 2, "U+00A0"),
        ("kube_node:\n  hosts:\n    w1:\n\xa0\xa0\xa0\xa0w2:", 4, "begins with U+00A0"),
        (GATES + "ImageVolume: true", 2, "not indented below lockstep_feature_gates"),
        ("all:\n  vars:\n    " + GATES + "      A: true\n  ImageVolume: true", 5, "not indented"),
        ("lockstep_sysctls__db:\nvm.swappiness: 1", 2, "not indented"),
        ("lockstep_extra_args:\nkube-apiserver:\n  v: 2", 2, "not indented"),
        ("lockstep_kubelet_configuration:\nmaxPods: 200", 2, "not indented"),
        ("lockstep_cluster_configuration:\nimageRepository: a.example", 2, "not indented"),
        ("lockstep_node_labels:\nexample.com/rack: a", 2, "not indented"),
        ("lockstep_registry_mirrors:\nquay.io: [https://a.example]", 2, "not indented"),
    ],
)  # fmt: skip
def test_a_damaged_line_is_named_with_its_cause(text, line, cause):
    ((number, message),) = faults(text)
    assert (number, cause in message) == (line, True), message


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN + "motd: Bonjour\xa0!\nusers:\n\xa0\xa0anna: 1\n",
        "# Why\xa0lockstep_swap: \u201ckeep\u201d\n" + GATES + "  # Pasted\xa0\u2013 here\n  A: true # \xa0",
        'lockstep_health_check: "echo a\xa0b"\nlockstep_maintenance_command: \'echo \u201cx\u201d\'',
        "lockstep_health_check: |\n  echo a\xa0b\n\n  \xa0\u2013 c\nlockstep_swap: keep",
        "lockstep_network_charts:\n- values: {gr\xf6\xdfe: l\u2019eau, \u0438\u043c\u044f: a \u2013 b}",
        "lockstep_kubelet_configuration:\nmyAppPort: 80\nlockstep_sysctls:\nmy-key: 1",
        "lockstep_extra_args: {}\netcd: {version: 3}\n" + GATES + "MyFlag: true",
        "kube_node:\n  vars:\n    motd: a\xa0b",
        "my_lockstep_note: a\xa0b",
    ],
)  # fmt: skip
def test_what_is_meant_or_the_users_own_is_left_alone(text):
    assert faults(text) == []


def test_any_invisible_character_that_changes_a_setting_is_found_on_its_line():
    chance = random.Random(25)
    start = CLEAN.index("lockstep_")
    tried = 0
    for _ in range(400):
        at = chance.randrange(start, len(CLEAN))
        character = chance.choice("\xa0\u2007\u202f\u200b\u200e\u2060\ufeff\xad")
        replaces = CLEAN[at] == " " and character in "\xa0\u2007\u202f"
        text = CLEAN[:at] + character + CLEAN[at + replaces :]
        line = text.count("\n", 0, at) + 1
        try:
            changed = yaml.safe_load(text) != yaml.safe_load(CLEAN)
        except yaml.YAMLError:
            assert pasted.in_a_file_that_fails(text, "all.yml").line == line, ascii(text)
            continue
        row = text.split("\n")[line - 1]
        # What is in quotes is for the variable's own check, and a name for the check of names.
        in_quotes = CLEAN[:at].count('"') % 2
        in_name = row.startswith("l") and character in row.partition(":")[0]
        if changed and not in_quotes and not in_name:
            tried += 1
            assert line in [number for number, _message in faults(text)], ascii(text)
    assert tried > 100


@pytest.mark.parametrize(
    "name",
    [
        "lockstpe_feature_gates", "olckstep_feature_gates", "locksetp_feature_gates", "lockstp_feature_gates",
        "locckstep_feature_gates", "locksteps_feature_gates", "lockstap_feature_gates", "l0ckstep_feature_gates",
        "ockstep_feature_gates", "Lockstep_feature_gates", "LOCKSTEP_FEATURE_GATES", "lockstep-feature-gates",
        "lockstep.feature_gates", "lock_step_feature_gates", "lockstepFeatureGates", "lockstepfeature_gates",
        "lockstpe_feature_gate", "l\u043e\u0441kstep_feature_gates", "\u200blockstep_feature_gates",
    ],
)  # fmt: skip
def test_a_slip_in_the_prefix(name):
    assert names.meant_variable(name) == "lockstep_feature_gates"
    assert names.meant_variable(f"{name}__db") == "lockstep_feature_gates__db"


@pytest.mark.parametrize(
    "name",
    [
        "feature_gates", "my_lockstep_feature_gates", "vault_lockstep_encryption_keys", "_lockstep_timeout",
        "__lockstep_playbook", "lock_timeout", "locks_timeout", "lockstat_timeout", "blockstep_timeout",
        "lockstep2_timeout", "logstash_timeout", "lockset_timeout", "lockstop_colour", "lockstep", "",
        "\u043f\u0435\u0440\u0435\u043c\u0435\u043d\u0430_timeout",
    ],
)  # fmt: skip
def test_a_name_of_the_users_own(name):
    assert names.meant_variable(name) is None
