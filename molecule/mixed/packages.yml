---
- name: Install the packages alone
  hosts: w2-dnf
  become: true
  gather_facts: false
  tasks:
    - name: Install the packages
      lockstep.kubeadm.packages:
