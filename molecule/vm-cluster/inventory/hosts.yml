---
kube_control_plane:
  hosts:
    vm: {ansible_host: lab-vm, ansible_timeout: 120}
kube_node:
  hosts:
    vm:
