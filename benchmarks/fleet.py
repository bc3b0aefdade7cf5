"""100 hosts against 1,000: python -m benchmarks.fleet [commands] [host-vars] [playbook] [site]"""

import json
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from .measure import PROJECT, Cost, figure, in_turns, ratio, run

SIZES = (100, 1000)


def write_inventory(folder: Path, size: int) -> Path:
    """The HA example with `size` hosts, each a scratch root. A tenth have a kubelet patch."""
    shutil.copytree(PROJECT / "inventories/ha-search/group_vars", folder / "group_vars")

    def hosts(numbers: range) -> dict[str, Any]:
        return {
            "hosts": {
                f"node{n}": {"ansible_host": f"172.16.{n // 250}.{n % 250 + 1}"} for n in numbers
            }
        }

    search = size - size // 10
    groups = {
        "kube_control_plane": hosts(range(3)),
        "kube_node": hosts(range(3, search)) | {"children": {"search": hosts(range(search, size))}},
        "all": {
            "vars": {
                "lockstep_root": f"{folder}.out/{{{{ inventory_hostname }}}}",
                "ansible_connection": "local",
                "ansible_pipelining": True,
                "ansible_python_interpreter": sys.executable,
            }
        },
    }
    (folder / "hosts.yml").write_text(yaml.safe_dump(groups))
    return folder


def _writing(inventory: Path, size: int, *command: object) -> Cost:
    """Time a command that must write every host's file anew."""
    out = Path(f"{inventory}.out")
    shutil.rmtree(out, ignore_errors=True)
    cost = run(*command)
    if (written := len(list(out.rglob("kubeadm.yaml")))) != size:
        sys.exit(f"{command[0]} wrote {written} of {size} files")
    return cost


def commands(inventories: dict[int, Path]) -> None:
    sides = {"list": partial(run, "ansible-inventory", "-i", inventories[1000], "--list")}
    for size, path in inventories.items():
        render = ("lockstep", "render", "-i", path, "--out", f"{path}.out")
        sides[f"render {size}"] = partial(_writing, path, size, *render)
        sides[f"lint {size}"] = partial(run, "lockstep", "lint", "-i", path)
    costs = in_turns(sides, rounds=5)
    for name in ("render", "lint"):
        large = costs[f"{name} 1000"]
        ratio(f"lockstep {name}, 1,000 hosts / 100 hosts", large, costs[f"{name} 100"], 12)
        ratio(f"lockstep {name} / ansible-inventory --list", large, costs["list"], 3)
        figure(f"lockstep {name}, MB", large.megabytes, 300)


def host_vars(inventories: dict[int, Path]) -> None:
    """The hardest case: no two hosts share their kubelet's settings or their sysctls."""
    copies = {
        size: write_inventory(Path(f"{path}-own"), size) for size, path in inventories.items()
    }
    for size, path in copies.items():
        (path / "host_vars").mkdir()
        for n in range(size):
            own = {
                "lockstep_kubelet_configuration": {"providerID": f"metal://{n}"},
                "lockstep_sysctls__own": {"fs.file-max": 1_000_000 + n},
            }
            (path / f"host_vars/node{n}.yml").write_text(yaml.safe_dump(own))
    print("With a file of its own for each host:")
    commands(copies)


def playbook(inventories: dict[int, Path]) -> None:
    def side(size: int) -> Cost:
        path = inventories[size]
        return _writing(path, size, "ansible-playbook", "-i", path, "lockstep.kubeadm.render")

    # The long run lies between two short ones.
    before = side(100)
    large = side(1000)
    after = side(100)
    small = before._replace(seconds=(before.seconds + after.seconds) / 2)
    ratio("the render playbook, 1,000 hosts / 100 hosts", large, small, 12)


def site(inventories: dict[int, Path]) -> None:
    whole = {}
    own = {}
    tests = str(PROJECT / "tests")
    for size in inventories:
        log = run("python", "-m", "simulation.under_ansible", size, PYTHONPATH=tests).output
        if log.count("changed=0") != size:
            sys.exit(f"{log[-2000:]}\nthe run changed something")
        seconds = json.loads(log.splitlines()[-1])
        print(size, "hosts:", ", ".join(f"{a} {s:.1f} s" for a, s in seconds["actions"].items()))
        whole[size] = Cost(seconds["whole"], 0)
        own[size] = Cost(sum(seconds["actions"].values()), 0)
    ratio("a converged site, CPU of Lockstep's actions, 1,000 / 100", own[1000], own[100], 12)
    ratio("a converged site, CPU with Ansible's own, 1,000 / 100", whole[1000], whole[100], 12)


def main() -> None:
    parts = {"commands": commands, "host-vars": host_vars, "playbook": playbook, "site": site}
    if not set(chosen := sys.argv[1:] or parts) <= set(parts):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        inventories = {size: write_inventory(Path(folder, str(size)), size) for size in SIZES}
        for name in chosen:
            parts[name](inventories)


if __name__ == "__main__":
    main()
