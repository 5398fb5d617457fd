# nettb for every node of a cluster. See docs/kubernetes.md. Rendered from packaging/chart by make manifest.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nettb
  labels:
    app.kubernetes.io/name: nettb
  namespace: kube-system
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nettb
  labels:
    app.kubernetes.io/name: nettb
  namespace: kube-system
data:
  nettb.yaml: |
    limits: []
    version: 1
---
# Both are in no namespace, so that no namespace's users can write them.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: budgets.nettb.github.io
  labels:
    app.kubernetes.io/name: nettb
spec:
  group: nettb.github.io
  scope: Cluster
  names: {kind: Budget, plural: budgets}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Used, type: integer, jsonPath: .spec.used}
        - {name: Reporter, type: string, jsonPath: .spec.reporter}
      schema:
        openAPIV3Schema:
          description: A namespace's total in one direction. Only nettb-agent writes it.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                reporter: {type: string, description: The node that keeps this up to date.}
                used: {type: integer, minimum: 0, description: The bytes or packets that all nodes have used of the quota.}
                parts:
                  description: All its BudgetParts at one moment.
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: budgetparts.nettb.github.io
  labels:
    app.kubernetes.io/name: nettb
spec:
  group: nettb.github.io
  scope: Cluster
  names: {kind: BudgetPart, plural: budgetparts}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Busy-Pods, type: integer, jsonPath: .spec.pods}
        - {name: Rate-PPM, type: integer, jsonPath: .spec.rate}
        - {name: Used, type: integer, jsonPath: .spec.used}
        - {name: Written, type: date, jsonPath: .spec.written}
      schema:
        openAPIV3Schema:
          description: One node's part of a Budget. Only nettb-agent writes it.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [node]
              properties:
                node: {type: string}
                pods: {type: integer, minimum: 0, description: How many pods send about as much as the node's fastest.}
                held: {type: boolean, description: Whether they would send more.}
                wants: {type: integer, minimum: 0, description: The millionths of the rate that would do for pods that are not held.}
                rate: {type: integer, minimum: 0, description: The millionths of the rate that the node claims.}
                quota: {type: integer, minimum: 0, description: The bytes or packets of the quota that it claims in each window.}
                used: {type: integer, minimum: 0, description: What it has used of the quota.}
                resets: {type: string, format: date-time, description: When the window of that count ends.}
                period: {type: string, description: The period of that count.}
                sending: {type: boolean, description: Whether it has lately used some of the quota.}
                retired: {type: boolean, description: Whether it has no pods of the namespace any more.}
                written: {type: string, format: date-time}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nettb
  labels:
    app.kubernetes.io/name: nettb
rules:
  - {apiGroups: [""], resources: [pods, namespaces], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [nettb.github.io], resources: [budgets], verbs: [list, watch, create, update, delete]}
  - {apiGroups: [nettb.github.io], resources: [budgetparts], verbs: [get, list, watch, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nettb
  labels:
    app.kubernetes.io/name: nettb
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nettb}
subjects:
  - {kind: ServiceAccount, name: nettb, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nettb
  labels:
    app.kubernetes.io/name: nettb
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nettb
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nettb
      annotations:
        # A new config is rolled out as a new image is, and so a bad one stops at the first nodes.
        checksum/config: "77d635df9f2b6f43f361233464e88e97addb835361a3f4bba5435d63538a5034"
    spec:
      # The pod must start before the node has a pod network, and sees the pods' veths from the node.
      hostNetwork: true
      # For the names of processes in `nettb flows`, and the node's cgroups in a rule.
      hostPID: true
      serviceAccountName: nettb
      priorityClassName: "system-node-critical"
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"operator":"Exists"}]
      containers:
        - name: nettb
          image: "localhost/nettb:latest"
          imagePullPolicy: IfNotPresent
          command:
            - nettb-agent
            - --node=$(NODE)
            - --config=/etc/nettb/nettb.yaml
            - --listen=:9847
            - --bin-dir=/host/opt/cni/bin
            - --conf=/host/etc/cni/net.d
            - --cache-dir=/host/var/lib/cni
            - --force=false
            - --uninstall=false
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          ports:
            - {name: metrics, containerPort: 9847}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 2}
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, periodSeconds: 30, timeoutSeconds: 10}
          resources: {"requests":{"cpu":"10m","memory":"64Mi"}}
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: config, mountPath: /etc/nettb, readOnly: true}
            - {name: plugins, mountPath: "/host/opt/cni/bin"}
            - {name: networks, mountPath: "/host/etc/cni/net.d"}
            - {name: cache, mountPath: "/host/var/lib/cni", readOnly: true}
            # The bpffs must be the node's, whichever side mounts it first.
            - {name: state, mountPath: /run/nettb, mountPropagation: Bidirectional}
            - {name: usage, mountPath: /var/lib/nettb}
            # A pod's namespace must have the path by which the runtime names it.
            - {name: namespaces, mountPath: "/var/run/netns", mountPropagation: HostToContainer}
      volumes:
        - {name: config, configMap: {name: nettb}}
        - {name: state, hostPath: {path: /run/nettb, type: DirectoryOrCreate}}
        - {name: usage, hostPath: {path: /var/lib/nettb, type: DirectoryOrCreate}}
        - {name: cache, hostPath: {path: "/var/lib/cni", type: DirectoryOrCreate}}
        - {name: namespaces, hostPath: {path: "/var/run/netns", type: DirectoryOrCreate}}
        - {name: networks, hostPath: {path: "/etc/cni/net.d", type: DirectoryOrCreate}}
        - {name: plugins, hostPath: {path: "/opt/cni/bin", type: DirectoryOrCreate}}
