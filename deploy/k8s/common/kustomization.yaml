# What every pod shares. Set your image here.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: weir
images:
  - {name: weir, newName: weir, newTag: dev}
patches:
  - target: {kind: Deployment|StatefulSet|Job}
    patch: |
      - {op: add, path: /spec/template/spec/automountServiceAccountToken, value: false}
      - {op: add, path: /spec/template/spec/enableServiceLinks, value: false}
      - op: add
        path: /spec/template/spec/securityContext
        value: {runAsNonRoot: true, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      - op: add
        path: /spec/template/spec/containers/0/securityContext
        value: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
