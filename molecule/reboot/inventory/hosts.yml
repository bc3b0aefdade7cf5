---
# No version and no groups: the kernel playbook needs neither.
all:
  hosts:
    vm:
      ansible_host: lab-vm
      ansible_ssh_common_args: -F /var/tmp/lockstep-lab/running/ssh_config
      ansible_python_interpreter: /usr/bin/python3
      ansible_pipelining: true
      ansible_timeout: 120
