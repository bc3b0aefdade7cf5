---
galaxy_info:
  author: The Lockstep maintainers
  description: Take nodes out of a cluster, or the whole cluster down
  license: Apache-2.0
  min_ansible_version: "2.18"
dependencies: []
