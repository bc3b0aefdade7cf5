---
- name: Carry out what must come first
  ansible.builtin.import_tasks: run.yml

- name: Plan the rest
  ansible.builtin.include_role:
    name: lockstep.kubeadm.preflight
