---
- name: Take the nodes in lockstep_remove out of the cluster
  hosts: "{{ ['kube_control_plane', 'kube_node'] | select('in', groups) | list or ['all', 'localhost'] }}"
  strategy: linear
  gather_facts: false
  any_errors_fatal: true
  roles:
    - lockstep.kubeadm.removal
