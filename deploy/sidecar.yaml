# A pod with a sidecar from which to record. Set the two images, and then:
#   kubectl exec profiled -c rocinject -- /rocinject record --all -d 5s -o - >trace.json
# Only the stock tool needs the volume, and ROCP_TOOL_ATTACH=1 in the application.
# docs/containers.md explains the rest.
apiVersion: v1
kind: Pod
metadata:
  name: profiled
spec:
  shareProcessNamespace: true
  volumes:
    - name: traces
      emptyDir: {}
  containers:
    - name: app
      image: your-application
      resources:
        limits:
          amd.com/gpu: 1
      securityContext:
        runAsUser: 1000
        runAsGroup: 1000
      volumeMounts:
        - name: traces
          mountPath: /traces
    - name: rocinject
      image: your-rocinject
      args: [idle]
      securityContext:
        # Any other user loses an added capability at exec.
        runAsUser: 0
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
          add: [SYS_PTRACE]
        seccompProfile:
          type: RuntimeDefault
