---
- id: lockstep-lint
  name: Lint kubeadm files
  description: Finds gates, flags, fields and subnets that would keep a cluster from coming up.
  entry: lockstep lint
  language: python
  files: '(^|/)kubeadm[^/]*\.(ya?ml|json)$'
  # Dumps of a cluster's ConfigMaps are judged together.
  require_serial: true
