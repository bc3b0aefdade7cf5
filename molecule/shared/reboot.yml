---
- name: Reboot the virtual machine
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Reboot, and wait until systemd has finished
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, lab, reboot]
        chdir: "{{ playbook_dir }}/.."
      changed_when: true
