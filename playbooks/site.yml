---
- name: Bring the cluster to what the inventory says
  # With neither group, all hosts are taken, so that the check can say what is missing.
  hosts: "{{ ['kube_control_plane', 'kube_node'] | select('in', groups) | list or ['all', 'localhost'] }}"
  strategy: linear
  gather_facts: false
  become: "{{ (lockstep_root | default('/', true)) == '/' }}"
  any_errors_fatal: true
  roles:
    - lockstep.kubeadm.preflight
    - lockstep.kubeadm.kernel
    - lockstep.kubeadm.packages
    - lockstep.kubeadm.containerd
    - lockstep.kubeadm.virtual_address
    - lockstep.kubeadm.kubeadm
