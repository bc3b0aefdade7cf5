---
- name: Bring the cluster to what the inventory says
  # With neither group, all hosts are taken, so that the check can say what is missing.
  hosts: "{{ query('lockstep.kubeadm.play_hosts', 'kube_control_plane', 'kube_node') }}"
  strategy: linear
  gather_facts: false
  become: "{{ (lockstep_root | default('/', true)) == '/' }}"
  any_errors_fatal: true
  roles:
    # The others go by what it finds, so it runs whatever --tags says.
    - {role: lockstep.kubeadm.preflight, tags: [preflight, always]}
    - {role: lockstep.kubeadm.kernel, tags: [kernel]}
    - {role: lockstep.kubeadm.packages, tags: [packages]}
    - {role: lockstep.kubeadm.containerd, tags: [containerd]}
    - {role: lockstep.kubeadm.virtual_address, tags: [virtual_address]}
    - {role: lockstep.kubeadm.kubeadm, tags: [kubeadm]}
