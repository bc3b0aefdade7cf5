---
# The usual way to keep sysctls and modules. It sets each key directly and never reloads the file,
# which is the faster of the sysctl module's two ways.
- name: Set kernel modules and sysctls
  hosts: lab
  gather_facts: false
  become: true
  tasks:
    - name: Load modules
      community.general.modprobe:
        name: "{{ item }}"
      loop: "{{ lockstep_kernel_modules }}"

    - name: Load them at boot
      ansible.builtin.template:
        src: modules.conf.j2
        dest: /etc/modules-load.d/baseline.conf
        mode: "0644"
      when: lockstep_kernel_modules | length > 0

    - name: Set sysctls
      ansible.posix.sysctl:
        name: "{{ item.key }}"
        value: "{{ item.value }}"
        sysctl_file: /etc/sysctl.d/99-baseline.conf
        sysctl_set: true
        reload: false
      loop: "{{ lockstep_sysctls | dict2items }}"
