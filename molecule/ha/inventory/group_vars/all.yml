---
# The lab has no load balancer, so this is the first node.
lockstep_control_plane_endpoint: 192.0.2.11:6443
lockstep_feature_gates:
  DynamicResourceAllocation: true
