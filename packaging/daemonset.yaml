# Installs nettb-cni on every node and chains it. See docs/kubernetes.md.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nettb
  namespace: kube-system
  labels:
    app.kubernetes.io/name: nettb
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nettb
  template:
    metadata:
      labels:
        app.kubernetes.io/name: nettb
      annotations:
        kubectl.kubernetes.io/default-container: nettb
    spec:
      # The pod must start before the node has a pod network, and sees the pods' veths from the node.
      hostNetwork: true
      hostPID: true
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: install
          image: localhost/nettb:latest # replace with the image in your registry, here and below
          imagePullPolicy: IfNotPresent
          command: [nettb-cni, install, --bin-dir=/host/opt/cni/bin, --conf=/host/etc/cni/net.d, --every=5s]
          resources:
            requests: {cpu: 1m, memory: 32Mi}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: plugins, mountPath: /host/opt/cni/bin}
            - {name: networks, mountPath: /host/etc/cni/net.d}
        # Limits hold without this container. It serves metrics, and is where `kubectl exec` runs nettb.
        - name: nettb
          image: localhost/nettb:latest
          imagePullPolicy: IfNotPresent
          command: [nettb, serve, "--listen=127.0.0.1:9847"]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            # The bpffs must be the node's, whichever side mounts it first.
            - {name: state, mountPath: /run/nettb, mountPropagation: Bidirectional}
            - {name: namespaces, mountPath: /run/netns, mountPropagation: HostToContainer}
      volumes:
        - {name: plugins, hostPath: {path: /opt/cni/bin, type: DirectoryOrCreate}}
        - {name: networks, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}
        - {name: state, hostPath: {path: /run/nettb, type: DirectoryOrCreate}}
        - {name: namespaces, hostPath: {path: /run/netns, type: DirectoryOrCreate}}
