# For --apply-constraints manual, or a dataset with no live extractor. It runs the
# pass itself, so that no rollout or scale-down of the loaders can interrupt it.
apiVersion: batch/v1
kind: Job
metadata:
  name: weir-constraints
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {app: weir-constraints}
    spec:
      restartPolicy: Never
      containers:
        - name: weir
          image: weir
          args: [constraints, apply, --constraints-parallelism=2, --constraints-work-mem=1GiB]
          env:
            - name: WEIR_DSN
              valueFrom: {secretKeyRef: {name: weir-database, key: dsn}}
            - name: WEIR_SCHEMA
              valueFrom: {configMapKeyRef: {name: weir-dataset, key: WEIR_SCHEMA}}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 256Mi}
