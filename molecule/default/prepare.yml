---
- name: Make each root look like a used image
  hosts: kube_control_plane:kube_node
  gather_facts: false
  tasks:
    - name: Remove the last run's root
      ansible.builtin.file:
        path: "{{ lockstep_root }}"
        state: absent

    - name: Add swap, and a containerd file with CRI off
      ansible.builtin.copy:
        src: image/
        dest: "{{ lockstep_root }}/"
        mode: preserve
