---
galaxy_info:
  author: The Lockstep maintainers
  description: Set kernel modules, sysctls and swap, now and at boot
  license: Apache-2.0
  min_ansible_version: "2.18"
dependencies: []
