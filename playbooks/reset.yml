---
- name: Take the cluster down
  hosts: "{{ query('lockstep.kubeadm.play_hosts', 'kube_control_plane', 'kube_node') }}"
  strategy: linear
  gather_facts: false
  any_errors_fatal: true
  roles:
    - role: lockstep.kubeadm.removal
      vars:
        __lockstep_whole_cluster: true
