# Example alerts. Name this file under rule_files in prometheus.yml.
groups:
  - name: adaptive-keepalive
    rules:
      - alert: KeepAliveWorkersExhausted
        expr: aka_queue_delay_seconds >= 1 and aka_workers_idle == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: New connections to {{ $labels.instance }} wait over a second
          description: >-
            No idle connection is left to close. akactl advise says whether
            workers, memory or CPU are what is short.

      - alert: KeepAliveClosingOften
        expr: >-
          sum without (vhost) (rate(aka_closed_announced_total[5m]))
          / sum without (vhost) (rate(aka_requests_total[5m])) > 0.25
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is giving up keep-alive to cope"
          description: >-
            Over a quarter of responses say Connection: close, so clients pay
            for new connections in the middle of pages. See akactl advise.

      - alert: KeepAliveWouldHelp
        expr: aka_advice{verdict="turn_on"} == 1
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} only observes, and would gain from acting"
          description: >-
            Idle connections have kept newcomers waiting, or its children may
            not fit in memory. Set AdaptiveKeepAlive On.

      # A scrape needs a worker too, so it may miss the shortage itself.
      - alert: KeepAliveAdvice
        expr: aka_advice{verdict!~"unknown|enough|coping|turn_on"} == 1
        for: 5m
        labels:
          severity: info
        annotations:
          summary: >-
            {{ $labels.instance }} has had a shortage in the last day
            ({{ $labels.bottleneck }})
          description: The verdict is {{ $labels.verdict }}. See akactl advise.

      - alert: KeepAliveOverBudget
        expr: aka_memory_used_bytes > 1.1 * aka_memory_budget_bytes
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The children of {{ $labels.instance }} exceed their memory budget
          description: >-
            The server only observes, or the budget is too small for the few
            children that always work. Add memory, or make requests smaller.

      - alert: KeepAliveInactive
        expr: aka_active{vhost=""} == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Adaptive keep-alive does nothing on {{ $labels.instance }}
          description: It is off, or could not start. akactl status says why.
