# Alerts for Prometheus, with the thresholds of Tailrace's own. Each node reports on the whole
# cluster, so `max` and `min` make one alert of them all.
groups:
  - name: tailrace
    rules:
      - alert: TailraceUnreachable
        expr: max by (cluster) (last_over_time(tailrace_healthy[1h])) unless max by (cluster) (tailrace_healthy)
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "No node of {{ $labels.cluster }} can be scraped"
      - alert: TailraceNodeSilent
        expr: min by (cluster, node) (tailrace_node_up) == 0
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: "Node {{ $labels.node }} of {{ $labels.cluster }} does not answer"
      - alert: TailraceNeedsOperator
        expr: max by (cluster, part, code) (tailrace_problem{kind="needs_operator"})
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.part }} needs an operator; see `tailrace status`"
      - alert: TailraceTablesStopped
        expr: max by (cluster, subscription, target) (tailrace_tables_failed + tailrace_tables_outdated) > 0
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: "{{ $value }} tables of {{ $labels.subscription }} are not replicated to {{ $labels.target }}"
      - alert: TailraceLagging
        expr: max by (cluster, subscription, target) (tailrace_lag_seconds - (tailrace_delay_seconds or 0 * tailrace_lag_seconds)) >= 60
        for: 30s
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.target }} is {{ $value | humanizeDuration }} behind on {{ $labels.subscription }}"
      - alert: TailraceSendQueueDeep
        expr: max by (cluster, node) (tailrace_send_queue_bytes / tailrace_send_queue_limit_bytes) >= 0.8
        for: 30s
        labels:
          severity: warning
        annotations:
          summary: "The send queue of {{ $labels.node }} is {{ $value | humanizePercentage }} full"
      - alert: TailraceSendQueueFilling
        expr: max by (cluster, node) (predict_linear(tailrace_send_queue_bytes[15m], 3600) - tailrace_send_queue_limit_bytes) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The send queue of {{ $labels.node }} will be full within an hour"
      - alert: TailraceReceiveQueueDeep
        expr: max by (cluster, subscription, target) (tailrace_receive_queue_bytes / tailrace_receive_queue_limit_bytes) >= 0.8
        for: 30s
        labels:
          severity: warning
        annotations:
          summary: "The receive queue of {{ $labels.subscription }} on {{ $labels.target }} is {{ $value | humanizePercentage }} full"
      - alert: TailraceRetainsWal
        expr: max by (cluster, node) (tailrace_retained_wal_bytes / tailrace_retained_wal_limit_bytes) >= 0.5
        for: 30s
        labels:
          severity: warning
        annotations:
          summary: "The slot of {{ $labels.node }} keeps {{ $value | humanizePercentage }} of max_retained_wal"
      - alert: TailraceExceptions
        expr: max by (cluster, subscription, target) (tailrace_open_exceptions) > 0
        for: 30s
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.target }} has {{ $value }} open exceptions; see `tailrace exceptions`"
      - alert: TailraceLogsErrors
        expr: max by (cluster, node) (tailrace_node_recent_errors) > 0
        for: 30s
        labels:
          severity: warning
        annotations:
          summary: "Node {{ $labels.node }} has logged errors in the last five minutes"
