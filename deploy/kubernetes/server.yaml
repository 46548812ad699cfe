apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent-spaces
  namespace: agent-spaces-server
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: agent-spaces}
  template:
    metadata:
      labels: {app.kubernetes.io/name: agent-spaces}
    spec:
      serviceAccountName: agent-spaces
      # The Service's variables would begin AGENT_SPACES_, as the settings do.
      enableServiceLinks: false
      # 5 seconds before SIGTERM, 30 of --shutdown-grace, and the rest for last answers and the pool's pods.
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: agent-spaces}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: agent-spaces
          args: [serve]
          envFrom:
            - configMapRef: {name: agent-spaces}
            # It may hold providers' keys too, and stored secrets need AGENT_SPACES_SECRETS_KEY in it.
            - secretRef: {name: agent-spaces}
          # By name as well, so that without them no replica starts with a database or key of its own.
          env:
            - name: AGENT_SPACES_DATABASE
              valueFrom:
                secretKeyRef: {name: agent-spaces, key: AGENT_SPACES_DATABASE}
            - name: AGENT_SPACES_API_KEY
              valueFrom:
                secretKeyRef: {name: agent-spaces, key: AGENT_SPACES_API_KEY}
          ports:
            - {name: http, containerPort: 3000}
          # Before it answers, a replica migrates the database, checks the network and tries a space.
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          # Not /health/ready: a restart does not bring a database back.
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          lifecycle:
            # Requests still arrive until every node has heard that the pod is leaving.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/agent-spaces}
            - {name: tmp, mountPath: /tmp}
      # All that must last is in the database.
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: agent-spaces
  namespace: agent-spaces-server
spec:
  selector: {app.kubernetes.io/name: agent-spaces}
  ports:
    - {name: http, port: 3000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: agent-spaces
  namespace: agent-spaces-server
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: agent-spaces}
