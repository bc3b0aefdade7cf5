"""With PYTHONPATH=molecule, as root:

python -m lab up VERSION NAME...   start fresh nodes, such as: up 1.32.3 cp1 w1. NAME vm is the virtual machine
python -m lab add NAME...          start more
python -m lab destroy NAME         end a node at once
python -m lab replace NAME...      end nodes, and start fresh ones in their places
python -m lab build VERSION...     build the systems, packages and images ahead, and start nothing
python -m lab serve VERSION        add a version's packages and images
python -m lab ssh NAME [COMMAND]   run a command on a node
python -m lab run COMMAND...       run a command on the nodes' network
python -m lab reboot               reboot the virtual machine, and wait for it
python -m lab down                 remove every node

A name that ends in -bookworm, -resolved or -dnf gives another kind of host: see kinds.py.
"""

import os
import sys

from . import control, network, vm

match sys.argv[1:]:
    case ["up", version, *names] if names:
        control.up(version, names)
    case ["add", *names] if names:
        control.add(names)
    case ["destroy", name]:
        control.destroy(name)
    case ["replace", *names] if names:
        control.replace(names)
    case ["build", *versions]:
        control.build(versions)
    case ["serve", version]:
        control.serve(version)
    case ["ssh", name, *command]:
        os.execvp("ssh", network.ssh(name, *command))
    case ["run", *command] if command:
        os.execvp(network.INSIDE[0], [*network.INSIDE, *command])
    case ["reboot"]:
        vm.reboot()
    case ["down"]:
        control.down()
    case _:
        sys.exit(__doc__)
