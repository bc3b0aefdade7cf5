---
# A one-node cluster on the virtual machine, which is then rebooted. Needs root.
prerun: false
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory
  playbooks:
    create: ../shared/create.yml
    converge: ../shared/site.yml
    side_effect: ../shared/reboot.yml
    destroy: ../shared/destroy.yml
verifier:
  name: testinfra
scenario:
  test_sequence:
    # Molecule skips create if its state says that a run, since cut off, has made the nodes.
    - destroy
    - create
    - converge
    - side_effect
    - verify
    - destroy
