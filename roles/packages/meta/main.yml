---
galaxy_info:
  author: The Lockstep maintainers
  description: Install and hold kubeadm, kubelet and kubectl, and install containerd
  license: Apache-2.0
  min_ansible_version: "2.18"
dependencies: []
