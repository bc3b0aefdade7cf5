---
lockstep_control_plane_endpoint: 192.0.2.100:8443
lockstep_virtual_address: true
lockstep_settle_seconds: 3
# With this, an API server ends its watches itself. In the other scenarios, Lockstep has to end it.
lockstep_cluster_configuration:
  apiServer:
    extraArgs: [{name: shutdown-watch-termination-grace-period, value: 2s}]
