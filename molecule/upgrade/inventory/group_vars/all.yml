---
lockstep_control_plane_endpoint: 192.0.2.100:8443
lockstep_virtual_address: true
lockstep_settle_seconds: 3
# 1.33 removes it.
lockstep_feature_gates:
  VolumeCapacityPriority: true
# Or each API server waits 30 s for its watches before it ends.
lockstep_extra_args:
  kube-apiserver: {shutdown-watch-termination-grace-period: 2s}
# The lab's etcd is 3.5.16, whatever its tag.
lockstep_cluster_configuration:
  etcd:
    local: {imageTag: 3.5.16-0}
