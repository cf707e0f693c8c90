# Cuts every sandbox off. Pinfold's own traffic, and --allow-net, go through `kubectl exec`.
#   kubectl apply --namespace NAMESPACE --filename network-policy.yaml
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: pinfold-sandbox
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: pinfold-sandbox
  policyTypes: [Ingress, Egress]
