---
- name: Write each host's kubeadm file and patch
  # With neither group, all hosts are taken, so that the check can say what is missing.
  hosts: "{{ query('lockstep.kubeadm.play_hosts', 'kube_control_plane', 'kube_node') }}"
  gather_facts: false
  become: "{{ (lockstep_root | default('/', true)) == '/' }}"
  tasks:
    - name: Check the inventory
      lockstep.kubeadm.check_inventory:
      run_once: true

    - name: Write the kubeadm file
      lockstep.kubeadm.kubeadm_config:
