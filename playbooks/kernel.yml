---
- name: Set kernel modules, sysctls and swap
  hosts: "{{ query('lockstep.kubeadm.play_hosts', 'all') }}"
  gather_facts: false
  become: "{{ (lockstep_root | default('/', true)) == '/' }}"
  roles:
    - lockstep.kubeadm.kernel
