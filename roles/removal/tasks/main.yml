---
- name: Take the nodes in lockstep_remove out
  ansible.builtin.import_tasks: steps.yml
  vars:
    __lockstep_playbook: remove_node
