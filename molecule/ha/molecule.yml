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
    - create
    - converge
    - idempotence
    - verify
    - destroy
