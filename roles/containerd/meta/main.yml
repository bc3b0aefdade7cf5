---
galaxy_info:
  author: The Lockstep maintainers
  description: Configure containerd for a kubelet, and keep its other settings
  license: Apache-2.0
  min_ansible_version: "2.18"
dependencies: []
