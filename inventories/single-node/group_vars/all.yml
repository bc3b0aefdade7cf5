---
lockstep_kubernetes_version: "1.32.3"
lockstep_network_manifests:
  - https://github.com/flannel-io/flannel/releases/download/v0.28.9/kube-flannel.yml

# Where the version needs an extra API for this gate, Lockstep turns it on.
lockstep_feature_gates:
  DynamicResourceAllocation: true
lockstep_sysctls:
  vm.max_map_count: {min: 262144}
lockstep_swap: keep
