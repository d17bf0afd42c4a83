# Alerting rules for the metrics of `git karr-chain health --prometheus`.
groups:
  - name: karr-chain
    rules:
      - alert: KarrProblem
        expr: karr_problems > 0
        for: 2m
        annotations:
          summary: "{{ $labels.kind }}: see `git karr-chain health`"
      - alert: KarrMetricsMissing
        expr: time() - karr_health_timestamp_seconds > 600 or absent(karr_health_timestamp_seconds)
        for: 2m
        annotations:
          summary: "`git karr-chain health --prometheus` is not being run"
