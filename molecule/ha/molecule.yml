---
# Three control-plane nodes behind a virtual address, and a worker. Needs root.
# PYTEST_ADDOPTS='-m "not long"' leaves out the tests that CI has no time for.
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
    # Molecule skips create if its state says that a run, since cut off, has made the nodes.
    - destroy
    - create
    - converge
    - idempotence
    - verify changes
    - verify membership
    - destroy
