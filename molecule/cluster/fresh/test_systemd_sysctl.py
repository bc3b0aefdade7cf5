"""The real systemd-sysctl judges the model, on generated trees, in new namespaces on a lab node."""

import io
import json
import random
import subprocess
import tarfile

from ansible_collections.lockstep.kubeadm.plugins.module_utils.files import Tree
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kernel import keys
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kernel.boot.prediction import predict
from ansible_collections.lockstep.kubeadm.plugins.module_utils.kernel.boot.timeline import Timeline
from lab import network
from support import write_tree

FOLDERS = ("/etc/sysctl.d", "/usr/local/lib/sysctl.d", "/usr/lib/sysctl.d")
NAMES = (
    "10-a.conf",
    "100-b.conf",
    "99-z.conf",
    "Z.conf",
    "zz.conf",
    "é.conf",
    ".a.conf",
    "a.cfg",
    "b.conf.bak",
)
KEYS = (
    "net.ipv4.tcp_syn_retries", "net.ipv4.ip_forward", "net.ipv4.ip_local_port_range", "net.core.somaxconn",
    "net.ipv4.conf.all.accept_redirects", "net.ipv4.conf.all.forwarding", "net.ipv4.conf.all.arp_announce",
    "net.ipv4.conf.default.arp_announce", "net.ipv4.conf.lo.arp_announce", "net.ipv4.conf.v/1.arp_announce",
)  # fmt: skip
GLOBS = (
    "net.ipv4.conf.*.arp_announce",
    "net/ipv4/conf/[a-d]*/arp_announce",
    "net.ipv4.tcp_syn_retrie?",
    "net.ipv4.conf.{lo,all}.arp_announc*",
)
VALUES = (
    "0",
    "1",
    "1",
    "2",
    "7",
    "0x11",
    "010",
    "08",
    "300",
    "-1",
    '"3"',
    "4 # why",
    "5k",
    "",
    "2000 3000",
    "4000\t 3000",
    "9999999999",
)
# Each tree gets a network namespace with the kernel's defaults, and its own folders.
APPLY = """
set -e; cd "$(mktemp -d)"; tar x
for tree in *; do
  unshare --net --mount sh -ec '
    for folder in FOLDERS; do mkdir -p $folder $0$folder; mount --bind $0$folder $folder; done
    sysctl -qw net.ipv4.ip_forward=0; ip link set lo up; ip link add v.1 type veth
    show() { for key in KEYS; do echo "$0|$1|$key|$(cat /proc/sys/$key)"; done; }
    show before; /usr/lib/systemd/systemd-sysctl 2>/dev/null || true; show after' $tree
done; rmdir --ignore-fail-on-non-empty /usr/local/lib/sysctl.d
"""


def line(chance):
    key = chance.choice([*KEYS, *GLOBS])
    key = chance.choice([key, key, keys.to_path(key), f"/{keys.to_path(key)}", f"-{key}"])
    forms = ["{} = {}"] * 6 + ["  {}={}  ", "{}\t=\t{}\r", "#{} = {}", "; {}={}", "-{}", "{} {}"]
    return chance.choice(forms).format(key, chance.choice(VALUES))


def tree(seed):
    chance, files = random.Random(seed), {}
    for _ in range(chance.randint(1, 6)):
        text = "\n".join(line(chance) for _ in range(chance.randint(0, 6)))
        link = chance.choice([None] * 8 + ["/dev/null", "/nowhere"])
        files[f"{chance.choice(FOLDERS)}/{chance.choice(NAMES)}"] = (
            {"symlink": link} if link else text
        )
    return files


def test_the_model_agrees_with_systemd_sysctl(tmp_path):
    trees = {str(seed): tree(seed) for seed in range(300)}
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        for name, files in trees.items():
            tar.add(write_tree(tmp_path / name, files), name)
    script = APPLY.replace("FOLDERS", " ".join(FOLDERS)).replace(
        "KEYS", " ".join(map(keys.to_path, KEYS))
    )
    output = subprocess.check_output(
        network.ssh("w1", "sudo sh -c " + "'" + script.replace("'", "'\\''") + "'"),
        input=archive.getvalue(),
    )
    real = {
        tuple(row[:3]): " ".join(row[3].split())
        for row in (line.split("|") for line in output.decode().splitlines())
    }
    certain = changed = 0
    for name, files in trees.items():
        boot = Timeline(Tree(str(tmp_path / name)))
        for key in KEYS:
            before, after = (real[name, when, keys.to_path(key)] for when in ("before", "after"))
            found = predict(boot, key)
            if not found.doubts:
                assert (found.value or before) == after, f"{key} in {json.dumps(files, indent=1)}"
                certain, changed = certain + 1, changed + (before != after)
    print(
        f"{certain} of {len(trees) * len(KEYS)} answers were certain; in {changed} the value changed"
    )
    assert certain > 0.9 * len(trees) * len(KEYS)
    assert changed > 200
