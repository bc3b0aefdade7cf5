---
- name: Add what could keep the kubelet from starting, and a hidden rival
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Run the script that makes them
      ansible.builtin.script: blockers.sh
      changed_when: true
