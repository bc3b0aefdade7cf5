---
- name: Compare the hosts and the cluster with the inventory
  hosts: all
  strategy: linear
  gather_facts: false
  become: "{{ (lockstep_root | default('/', true)) == '/' }}"
  roles:
    - lockstep.kubeadm.audit
