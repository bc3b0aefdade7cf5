---
- name: Join new nodes
  block:
    - name: Make a short-lived token
      lockstep.kubeadm.join_token:
      delegate_to: "{{ __lockstep_plan.leader or inventory_hostname }}"
      become: true
      run_once: true

    # etcd takes one new member at a time.
    - name: Join control-plane nodes
      lockstep.kubeadm.kubeadm_node:
      when: inventory_hostname in __lockstep_plan.joining and 'kube_control_plane' in group_names
      throttle: 1

    - name: Join workers
      lockstep.kubeadm.kubeadm_node:
      when: inventory_hostname in __lockstep_plan.joining and 'kube_control_plane' not in group_names

  always:
    - name: Delete the token
      lockstep.kubeadm.join_token:
        state: absent
      delegate_to: "{{ __lockstep_plan.leader or inventory_hostname }}"
      become: true
      run_once: true
