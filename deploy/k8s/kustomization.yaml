# The loader, a live extractor and a scheduled check. docs/deploy.md names the Secrets that they need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
components: [common]
resources: [namespace.yaml, dataset.yaml, loader.yaml, live.yaml, verify.yaml, network.yaml]
