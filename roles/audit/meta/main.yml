---
galaxy_info:
  author: The Lockstep maintainers
  description: Compare the hosts and the cluster with the inventory, and change nothing
  license: Apache-2.0
  min_ansible_version: "2.18"
dependencies: []
