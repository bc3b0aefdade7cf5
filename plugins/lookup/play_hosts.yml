---
DOCUMENTATION:
  name: play_hosts
  short_description: Internal. Give the hosts of one of Lockstep's playbooks
  description:
    - Gives those of the groups that the inventory has. With none of them it gives all hosts, so that
      the check of the inventory can say what is missing.
    - Fails with the file, the line and the cause if pasting has made their group_vars or host_vars
      unreadable.
  author: The Lockstep maintainers (!UNKNOWN)
  options:
    _terms:
      description: The names of the groups.
      type: list
      elements: str
      required: true

EXAMPLES: |
  - name: Work on the nodes
    hosts: "{{ query('lockstep.kubeadm.play_hosts', 'kube_control_plane', 'kube_node') }}"

RETURN:
  _list:
    description: Patterns of hosts.
    type: list
    elements: str
