# Add this to prometheus-adapter's configuration. It gives the autoscaler one number for each pod.
rules:
  - seriesQuery: queen_workers_desired{namespace!="",pod!=""}
    resources:
      overrides:
        namespace: { resource: namespace }
        pod: { resource: pod }
    metricsQuery: sum by (<<.GroupBy>>) (<<.Series>>{<<.LabelMatchers>>})
