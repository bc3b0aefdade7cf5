---
- name: Take the nodes in lockstep_remove out of the cluster
  hosts: "{{ query('lockstep.kubeadm.play_hosts', 'kube_control_plane', 'kube_node') }}"
  strategy: linear
  gather_facts: false
  any_errors_fatal: true
  roles:
    - lockstep.kubeadm.removal
