apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: weir-live
spec:
  # A live stream has one writer. A second replica would fence the first.
  replicas: 1
  selector:
    matchLabels: {app: weir-live}
  template:
    metadata:
      labels: {app: weir-live, weir/loader-client: "true"}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9102"}
    spec:
      # Time to encode what has arrived, and to seal it.
      terminationGracePeriodSeconds: 60
      containers:
        - name: weir
          image: weir
          # Declaring the history keeps the constraints from being built before the backfill.
          args: [extractor, $(PACKAGE), --start-block=$(LIVE_START), --history-start=$(HISTORY_START)]
          envFrom:
            - configMapRef: {name: weir-dataset}
            - secretRef: {name: weir-provider}
          env:
            - name: WEIR_LOADER_TOKEN
              valueFrom: {secretKeyRef: {name: weir-loader, key: token}}
          ports:
            - {name: metrics, containerPort: 9102}
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 3Gi}
          volumeMounts:
            - {name: spool, mountPath: /spool}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: weir-loader-tls, items: [{key: ca.crt, path: ca.crt}]}
  volumeClaimTemplates:
    - metadata: {name: spool}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
