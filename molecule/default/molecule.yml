---
# The demo inventory, into scratch roots. Needs no root.
prerun: false
ansible:
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_PROJECT_DIRECTORY}/inventories/demo
        - --extra-vars=demo_folder=${MOLECULE_EPHEMERAL_DIRECTORY}/roots
  playbooks:
    prepare: prepare.yml
    converge: ../shared/site.yml
verifier:
  name: testinfra
  options:
    lockstep-inventory: ${MOLECULE_PROJECT_DIRECTORY}/inventories/demo
    lockstep-extra-vars: demo_folder=${MOLECULE_EPHEMERAL_DIRECTORY}/roots
scenario:
  test_sequence:
    - prepare
    - converge
    - idempotence
    - verify
