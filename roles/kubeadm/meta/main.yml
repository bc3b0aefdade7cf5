---
galaxy_info:
  author: The Lockstep maintainers
  description: Make the cluster, join nodes and read their gates back, after the preflight role
  license: Apache-2.0
  min_ansible_version: "2.18"
dependencies: []
