---
lockstep_kubernetes_version: "1.32.3"
lockstep_feature_gates:
  InPlacePodVerticalScaling: true
lockstep_sysctls:
  fs.inotify.max_user_instances: {min: 512}

# Each host is a scratch root, so nothing on this machine changes.
lockstep_root: "{{ demo_folder | default(inventory_dir ~ '/../../build/demo') | realpath }}/{{ inventory_hostname }}"
ansible_connection: local
ansible_pipelining: true
ansible_python_interpreter: "{{ ansible_playbook_python }}"
