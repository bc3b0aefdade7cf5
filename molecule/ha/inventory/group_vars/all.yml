---
lockstep_control_plane_endpoint: 192.0.2.100:8443
lockstep_virtual_address: true
lockstep_settle_seconds: 3
# Or each API server waits 30 s for its watches before it ends.
lockstep_cluster_configuration:
  apiServer:
    extraArgs: [{name: shutdown-watch-termination-grace-period, value: 2s}]
