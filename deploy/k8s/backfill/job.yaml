apiVersion: batch/v1
kind: Job
metadata:
  name: weir-backfill
spec:
  completionMode: Indexed
  # The N of --shard below. It must not change while a backfill is unfinished.
  completions: 16
  # Each pod takes one stream of your plan, and so does the live extractor. This fits a plan of two.
  # Raise or lower it at any time.
  parallelism: 1
  backoffLimit: 100
  template:
    metadata:
      labels: {app: weir-backfill, weir/loader-client: "true"}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9102"}
    spec:
      # In the same pod, and so with the same spool.
      restartPolicy: OnFailure
      terminationGracePeriodSeconds: 60
      containers:
        - name: weir
          image: weir
          args: [extractor, $(PACKAGE), --start-block=$(HISTORY_START), --stop-block=$(LIVE_START), --shard=$(SHARD)/16]
          envFrom:
            - configMapRef: {name: weir-dataset}
            - secretRef: {name: weir-provider}
          env:
            - name: SHARD
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
            - name: WEIR_LOADER_TOKEN
              valueFrom: {secretKeyRef: {name: weir-loader, key: token}}
          ports:
            - {name: metrics, containerPort: 9102}
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
          resources:
            requests: {cpu: "1", memory: 256Mi}
            limits: {memory: 3Gi}
          volumeMounts:
            - {name: spool, mountPath: /spool}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: spool
          ephemeral:
            volumeClaimTemplate:
              spec:
                accessModes: [ReadWriteOnce]
                resources:
                  requests: {storage: 10Gi}
        - name: tls
          secret: {secretName: weir-loader-tls, items: [{key: ca.crt, path: ca.crt}]}
