# All that Pinfold's user needs. It reaches every pod of the namespace, so give sandboxes their own.
#   kubectl apply --namespace NAMESPACE --filename rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pinfold
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pinfold
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pinfold}
subjects:
  # Put your users' group here.
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: pinfold-users}
