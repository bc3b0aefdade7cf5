---
- name: Mend the control plane, with no API
  ansible.builtin.import_tasks: run.yml

- name: Plan the rest
  ansible.builtin.include_role:
    name: lockstep.kubeadm.preflight
