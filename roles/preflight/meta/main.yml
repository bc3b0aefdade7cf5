---
galaxy_info:
  author: The Lockstep maintainers
  description: Check the inventory and every host, and change nothing
  license: Apache-2.0
  min_ansible_version: "2.18"
dependencies: []
