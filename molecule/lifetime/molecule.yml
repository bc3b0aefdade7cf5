---
# One control-plane node grows to three, which are renewed, expire, burn and are restored. Needs root.
prerun: false
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory
  playbooks:
    create: ../shared/create.yml
    destroy: ../shared/destroy.yml
verifier:
  name: testinfra
scenario:
  test_sequence:
    # Molecule skips create if its state says that a run, since cut off, has made the nodes.
    - destroy
    - create
    - verify
    - destroy
