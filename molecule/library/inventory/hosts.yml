---
masters:
  hosts:
    solo:
      ansible_host: lab-solo
      ansible_ssh_common_args: -F /var/tmp/lockstep-lab/running/ssh_config
      ansible_python_interpreter: /usr/bin/python3
      ansible_pipelining: true
