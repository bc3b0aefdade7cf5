---
- name: Give the machine rival settings
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Run the script that makes them
      ansible.builtin.script: rivals.sh
      changed_when: true

- name: Boot with them
  ansible.builtin.import_playbook: ../shared/reboot.yml
