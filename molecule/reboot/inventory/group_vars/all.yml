---
lockstep_kernel_baseline: true
lockstep_swap: disabled
lockstep_sysctl_profiles: [elasticsearch, many-pods]
lockstep_sysctls:
  vm.swappiness: 1
  net.ipv4.conf.all.log_martians: 1
  net.core.rmem_max: 16777216
  kernel.msgmax: 65536
  net.ipv4.conf.eth0.proxy_arp: 1
  fs.aio-max-nr: {min: 1048576}
  net.netfilter.nf_conntrack_max: 524288
  net.ipv4.tcp_rmem: {min: 8192 65536 16777216}
  net.ipv4.conf.all.accept_redirects: 1
