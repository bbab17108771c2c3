# Nothing gets in, but the loader's clients to the loader, and Prometheus to the metrics.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: weir-metrics
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: 9102}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: weir-loader
spec:
  podSelector:
    matchLabels: {app: weir-loader}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {weir/loader-client: "true"}
      ports: [{port: 7474}]
