---
# Three control-plane nodes and a worker. Needs root.
prerun: false
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory
  playbooks:
    create: ../shared/create.yml
    converge: ../shared/site.yml
    destroy: ../shared/destroy.yml
verifier:
  name: testinfra
  options:
    lockstep-inventory: ${MOLECULE_SCENARIO_DIRECTORY}/inventory
scenario:
  test_sequence:
    # Molecule skips create if its state says that a run, since cut off, has made the nodes.
    - destroy
    - create
    - converge
    - idempotence
    - verify
    - destroy
