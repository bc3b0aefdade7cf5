---
- name: Compare the hosts and the cluster with the inventory
  # With no host at all, the check must still run and fail.
  hosts: "{{ query('lockstep.kubeadm.play_hosts', 'all' if groups.all else 'localhost') }}"
  strategy: linear
  gather_facts: false
  become: "{{ (lockstep_root | default('/', true)) == '/' }}"
  roles:
    - lockstep.kubeadm.audit
