# A pod whose sidecar captures ten seconds of kernel dispatches into a shared volume.
# Set the two images; docs/kubernetes.md explains the rest.
apiVersion: v1
kind: Pod
metadata:
  name: profiled
spec:
  shareProcessNamespace: true
  # The sidecar fails, and so is started again, until the application has begun to use the GPU.
  restartPolicy: OnFailure
  volumes:
    - name: traces
      emptyDir: {}
  containers:
    - name: app
      image: your-application
      env:
        - name: ROCP_TOOL_ATTACH
          value: "1"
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
      args: [--all, --kernel-trace, --attach-duration-msec, "10000", --output-directory, /traces, --json]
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
