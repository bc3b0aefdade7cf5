---
- name: Run kernel as a user does
  ansible.builtin.import_playbook: lockstep.kubeadm.kernel
