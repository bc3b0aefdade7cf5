---
# One control-plane node and one worker, from fresh hosts. Needs root.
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
scenario:
  test_sequence:
    - create
    - verify fresh
    - converge
    - idempotence
    - verify converged
    - verify growth
    - destroy
