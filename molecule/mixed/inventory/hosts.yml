---
kube_control_plane:
  hosts:
    cp1-resolved: {ansible_host: lab-cp1-resolved}
kube_node:
  hosts:
    w1-bookworm: {ansible_host: lab-w1-bookworm}
    w2-dnf: {ansible_host: lab-w2-dnf}
