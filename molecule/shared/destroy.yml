---
- name: Stop the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove every node
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, lab, down]
        chdir: "{{ playbook_dir }}/.."
      changed_when: true
