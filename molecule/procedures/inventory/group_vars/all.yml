---
lockstep_control_plane_endpoint: 192.0.2.100:8443
lockstep_virtual_address: true
lockstep_settle_seconds: 1
lockstep_backup_dir: /var/tmp/lockstep-lab/running/backups
lockstep_backup_encrypt: false
lockstep_extra_args__quota:
  etcd: {quota-backend-bytes: 67108864}
lockstep_cluster_configuration:
  apiServer:
    # Or each API server waits 30 s for its watches before it ends.
    extraArgs: [{name: shutdown-watch-termination-grace-period, value: 2s}]
  etcd:
    local: {imageTag: 3.5.16-0}
