---
lockstep_sysctl_profiles: [elasticsearch]
lockstep_kubelet_configuration:
  maxPods: 30
lockstep_node_taints: ["dedicated=search:NoSchedule"]
