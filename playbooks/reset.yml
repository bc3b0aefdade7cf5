---
- name: Take the cluster down
  hosts: "{{ query('lockstep.kubeadm.play_hosts', 'kube_control_plane', 'kube_node') }}"
  strategy: linear
  gather_facts: false
  any_errors_fatal: true
  vars:
    __lockstep_playbook: reset
  tasks:
    - name: Reset every host
      ansible.builtin.import_role: {name: lockstep.kubeadm.removal, tasks_from: steps.yml}
