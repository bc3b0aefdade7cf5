---
# Neither the kernel's default nor Debian's, so only Lockstep can have set it.
lockstep_sysctls:
  vm.max_map_count: 524288
# The machine is emulated, and slow.
lockstep_timeout: 900
lockstep_init_configuration:
  skipPhases: [addon/coredns]
  timeouts: {controlPlaneComponentHealthCheck: 15m, kubeletHealthCheck: 10m, kubernetesAPICall: 5m}
lockstep_extra_args:
  kube-controller-manager: {leader-elect: false}
  kube-scheduler: {leader-elect: false}
