---
- name: Run site as a user does
  ansible.builtin.import_playbook: lockstep.kubeadm.site
