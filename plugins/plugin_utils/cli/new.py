"""lockstep new"""

import shlex
from argparse import Namespace
from pathlib import Path

from ...module_utils.files import write_atomically
from ...module_utils.findings import Refusal
from ..inventory import values
from ..model.located import Located
from ..render.templating import fill

# The newest release that the conformance tests run against.
KUBERNETES = "1.34.3"
FLANNEL = "v0.28.9"
SCHEMA = Path(__file__).parents[3] / "meta/variables.schema.json"


def run(options: Namespace) -> int:
    faults: values.Out = []
    version = values.version(Located(options.kubernetes or KUBERNETES, ("--kubernetes",)), faults)
    if faults:
        raise Refusal(faults[0].message, faults[0].fix)
    folder = Path(options.folder)
    if folder.exists() and any(not entry.name.startswith(".") for entry in folder.iterdir()):
        raise Refusal(f"{folder} is not empty.", "name a new folder")
    for path in ("hosts.yml", "group_vars/all.yml"):
        text = fill(f"starter/{Path(path).name}", version=str(version), flannel=FLANNEL)
        write_atomically(str(folder / path), text.encode(), 0o644)
    # Hidden, since Ansible would read any other file here as a list of hosts.
    write_atomically(str(folder / ".lockstep.schema.json"), SCHEMA.read_bytes(), 0o644)
    print(f"Put your hosts into {folder / 'hosts.yml'}, then run:")
    print(f"  ansible-playbook -i {shlex.quote(str(folder))} lockstep.kubeadm.site")
    return 0
