---
kube_control_plane:
  hosts:
    cp1: {ansible_host: lab-cp1}
kube_node:
  hosts:
    w1: {ansible_host: lab-w1}
