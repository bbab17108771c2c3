apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-loader
spec:
  selector:
    matchLabels: {app: weir-loader}
  template:
    metadata:
      labels: {app: weir-loader}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9102"}
    spec:
      # Segments in flight get ten seconds to commit.
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: weir-loader}
      containers:
        - name: weir
          image: weir
          args:
            - loader
            - --listen=0.0.0.0:7474
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --max-connection-age=2m
            - --prometheus-addr=0.0.0.0:9102
          env:
            - name: WEIR_DSN
              valueFrom: {secretKeyRef: {name: weir-database, key: dsn}}
            - name: WEIR_TOKEN
              valueFrom: {secretKeyRef: {name: weir-loader, key: token}}
          ports:
            - {name: grpc, containerPort: 7474}
            - {name: metrics, containerPort: 9102}
          # Kubernetes' gRPC probe has no TLS. The port opens once the database has let the loader in.
          readinessProbe:
            tcpSocket: {port: grpc}
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: weir-loader-tls}
---
# An extractor keeps one connection, and makes it anew every --max-connection-age.
# That is when this Service can hand it to a replica that has come since.
apiVersion: v1
kind: Service
metadata:
  name: weir-loader
spec:
  selector: {app: weir-loader}
  ports:
    - {name: grpc, port: 7474, targetPort: grpc}
---
# Each replica may open --db-connections, 8, so the database must allow maxReplicas times that.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: weir-loader
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: weir-loader}
  minReplicas: 2
  maxReplicas: 6
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 80}
  behavior:
    # A replica that goes takes its constraint pass's current statement with it.
    scaleDown: {stabilizationWindowSeconds: 1800}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: weir-loader
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: weir-loader}
