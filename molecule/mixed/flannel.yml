---
# Stands in for how Flannel chooses its address: once, from the annotation or else from the default route.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: lab-flannel}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:node"}
subjects:
  - {kind: ServiceAccount, name: network, namespace: lab-network}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: flannel, namespace: lab-network}
spec:
  selector:
    matchLabels: {app: flannel}
  template:
    metadata:
      labels: {app: flannel}
    spec:
      hostNetwork: true
      serviceAccountName: network
      tolerations: [{operator: Exists}]
      containers:
        - name: flannel
          image: lab.test/network:1
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          readinessProbe: {exec: {command: [busybox, test, -e, /told]}, periodSeconds: 2}
          command: [busybox, sh, -c]
          args:
            - |
              trap exit TERM
              (until own=`kubectl get node "$NODE" \
                  -o 'jsonpath={.metadata.annotations.flannel\.alpha\.coreos\.com/node-public-ip}'`; do
                busybox sleep 1
              done
              kubectl annotate --overwrite node "$NODE" "flannel.alpha.coreos.com/public-ip=${own:-10.0.2.15}"
              : > /told; busybox sleep 86400) & wait
            - --kube-subnet-mgr
