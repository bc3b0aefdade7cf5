"""lockstep new"""

import shlex
from argparse import Namespace
from pathlib import Path

from ...module_utils.disk import write_atomically
from ...module_utils.findings import Refusal
from ..inventory import values
from ..model.located import Located
from ..render.templating import fill

# The oldest maintained minor, which is the nearest to those that the tests run.
KUBERNETES = "1.35.9"
FLANNEL = "v0.28.9"
SCHEMA = Path(__file__).parents[3] / "meta/variables.schema.json"
SCENARIO = ("molecule.yml", "scratch.yml", "converge.yml", "destroy.yml", "tests/test_nodes.py")


def run(options: Namespace) -> int:
    faults: values.Out = []
    version = values.version(Located(options.kubernetes or KUBERNETES, ("--kubernetes",)), faults)
    if faults:
        raise Refusal(faults[0].message, faults[0].fix)
    folder = Path(options.folder)
    if folder.exists() and any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise Refusal(f"{folder} is not empty.", "name a new folder")
    # Ansible reads every file in an inventory's folder as hosts, so a scenario cannot be in there.
    inventory = folder / "inventory" if options.molecule else folder
    texts = {
        inventory / path: fill(f"starter/{Path(path).name}", version=str(version), flannel=FLANNEL)
        for path in ("hosts.yml", "group_vars/all.yml")
    }
    texts[inventory / ".lockstep.schema.json"] = SCHEMA.read_text()
    for path in SCENARIO if options.molecule else ():
        texts[folder / "molecule/default" / path] = fill(f"starter/molecule/{Path(path).name}")
    for target, text in texts.items():
        write_atomically(str(target), text.encode(), 0o644)
    print(f"Put your hosts into {inventory / 'hosts.yml'}, then run:")
    print(f"  ansible-playbook -i {shlex.quote(str(inventory))} lockstep.kubeadm.site")
    if options.molecule:
        print("To test it in scratch folders, with no host and no root:")
        print("  pip install molecule pytest-testinfra")
        print(f"  cd {shlex.quote(str(folder))} && molecule test")
        print("molecule/default/molecule.yml says how to point it at real hosts.")
    return 0
