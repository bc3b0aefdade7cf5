---
lockstep_control_plane_endpoint: 192.0.2.100:8443
lockstep_virtual_address: true
lockstep_settle_seconds: 2
lockstep_backup_seconds: 60
lockstep_backup_dir: /var/tmp/lockstep-lab/running/backups
lockstep_extra_args:
  kube-apiserver:
    # Or each API server waits 30 s for its watches before it ends.
    shutdown-watch-termination-grace-period: 2s
    encryption-provider-config: /etc/kubernetes/secrets/encryption.yaml
api_names: [api.example.com, 198.51.100.7]
etcd_names: [etcd.example.com]
peer_names: [peer.example.com]
lockstep_cluster_configuration:
  etcd:
    local: {serverCertSANs: "{{ etcd_names }}", peerCertSANs: "{{ peer_names }}"}
  apiServer:
    certSANs: "{{ api_names }}"
    extraVolumes:
      - {name: secrets, hostPath: /srv/secrets, mountPath: /etc/kubernetes/secrets, readOnly: true}
