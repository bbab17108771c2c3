# The alert WeirScheduledVerifyFailing, in deploy/monitoring/alerts.yml, watches this job.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: weir-verify
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      template:
        metadata:
          labels: {app: weir-verify}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: weir
              image: weir
              args: [verify, --max-lag, $(MAX_LAG)]
              env:
                - name: WEIR_DSN
                  valueFrom: {secretKeyRef: {name: weir-database, key: dsn}}
                - name: WEIR_SCHEMA
                  valueFrom: {configMapKeyRef: {name: weir-dataset, key: WEIR_SCHEMA}}
                - name: MAX_LAG
                  valueFrom: {configMapKeyRef: {name: weir-dataset, key: MAX_LAG}}
              resources:
                requests: {cpu: 250m, memory: 256Mi}
                limits: {memory: 3Gi}
              securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
