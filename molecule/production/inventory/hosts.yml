---
kube_control_plane:
  hosts:
    cp1: {ansible_host: lab-cp1}
    cp2: {ansible_host: lab-cp2}
    cp3: {ansible_host: lab-cp3}
kube_node:
  hosts:
    w1: {ansible_host: lab-w1}
