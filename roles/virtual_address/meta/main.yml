---
galaxy_info:
  author: The Lockstep maintainers
  description: Serve the API at an address that moves between control-plane hosts
  license: Apache-2.0
  min_ansible_version: "2.18"
dependencies: []
