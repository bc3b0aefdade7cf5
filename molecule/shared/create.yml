---
- name: Start the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start a fresh node for each host
      ansible.builtin.command:
        argv: "{{ [ansible_playbook_python, '-m', 'lab', 'up', '1.32.3'] + groups.all }}"
        chdir: "{{ playbook_dir }}/.."
      changed_when: true
