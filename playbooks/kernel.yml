---
- name: Set kernel modules, sysctls and swap
  hosts: all
  gather_facts: false
  become: "{{ (lockstep_root | default('/', true)) == '/' }}"
  roles:
    - lockstep.kubeadm.kernel
