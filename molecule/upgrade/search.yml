---
# Three members with a node each and no budget. Each is Ready at once, fails for a while, and settles.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: search}
spec:
  replicas: 3
  serviceName: search
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      hostNetwork: true
      tolerations: [{key: node-role.kubernetes.io/control-plane}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: kubernetes.io/hostname, operator: NotIn, values: [cp1]}]
      containers:
        - name: search
          image: lab.test/busybox:1
          ports: [{containerPort: 9200}]
          command: [busybox, sh, -c]
          args:
            - |
              trap exit TERM
              echo ok > /index.html
              busybox timeout 6 busybox httpd -f -p 9200 -h /
              busybox sleep 8
              busybox httpd -f -p 9200 -h / & wait
          readinessProbe:
            httpGet: {port: 9200}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 1
