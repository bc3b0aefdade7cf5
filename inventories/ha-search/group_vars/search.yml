---
lockstep_sysctl_profiles: [elasticsearch]
# The suffix adds to lockstep_sysctls. The plain name would replace it for this group.
lockstep_sysctls__search:
  vm.swappiness: 1
lockstep_kubelet_configuration:
  maxPods: 30
lockstep_node_labels:
  node-role.kubernetes.io/search: ""
lockstep_node_taints: ["dedicated=search:NoSchedule"]
