---
# The kernel playbook on a virtual machine that holds rival settings, and a real reboot. Needs root.
prerun: false
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory
  playbooks:
    create: ../shared/create.yml
    prepare: prepare.yml
    converge: converge.yml
    side_effect: ../shared/reboot.yml
    destroy: ../shared/destroy.yml
verifier:
  name: testinfra
scenario:
  test_sequence:
    # Molecule skips create if its state says that a run, since cut off, has made the nodes.
    - destroy
    - create
    - prepare
    - verify rivals
    - side_effect blockers.yml
    - converge
    - idempotence
    - verify converged
    - side_effect
    - verify rebooted
    - destroy
