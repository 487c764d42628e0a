apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: queen-supervisor
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: queen-supervisor
  # Never 0: the pods are what measures the queues.
  minReplicas: 2
  maxReplicas: 20
  metrics:
    # The pods' shares add up to the fleet's target, so this asks for one pod for every 7 workers. Full pods
    # show 10 (max_processes), which adds pods until they are no longer full.
    - type: Pods
      pods:
        metric:
          name: queen_workers_desired
        target:
          type: AverageValue
          averageValue: "7"
