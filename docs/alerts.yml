---
# Prometheus alert rules for a nightly run. If you use another schedule, change the times in these rules.
groups:
  - name: nova-cleanup
    rules:
      - alert: NovaCleanupFailed
        expr: nova_cleanup_success{mode="run"} == 0 and nova_cleanup_running{mode="run"} == 0
        labels:
          severity: warning
        annotations:
          summary: The last Nova cleanup failed, or ran out of time.
          description: Read the problems and the notes in run-latest.html on {{ $labels.instance }}.

      - alert: NovaCleanupDidNotEnd
        expr: nova_cleanup_running{mode="run"} == 1
        for: 6h
        labels:
          severity: warning
        annotations:
          summary: A Nova cleanup began more than six hours ago and has not ended.
          description: The run may have been killed. Read journalctl -u nova-cleanup on {{ $labels.instance }}.

      - alert: NovaCleanupNoRecentSuccess
        expr: time() - nova_cleanup_last_success_timestamp_seconds{mode="run"} > 50 * 3600
        labels:
          severity: warning
        annotations:
          summary: No Nova cleanup has succeeded for two days.
          description: Check that nova-cleanup.timer is active, and read run-latest.html on {{ $labels.instance }}.

      # This rule covers what the rule above cannot see: no run has ever succeeded, or the metrics are missing.
      - alert: NovaCleanupNeverSucceeded
        expr: >-
          (nova_cleanup_success{mode="run"} unless nova_cleanup_last_success_timestamp_seconds{mode="run"})
          or absent(nova_cleanup_success{mode="run"})
        for: 50h
        labels:
          severity: warning
        annotations:
          summary: No Nova cleanup is known to have succeeded.
          description: Check nova-cleanup.timer, and that the node exporter reads nova_cleanup_metrics_dir.

      # An audit's metrics stay until the next audit, even after a fix.
      # So this rule uses them only if no run has written metrics.
      - alert: NovaCleanupNeedsPerson
        expr: >-
          nova_cleanup_needs_person{mode="run"} > 0
          or (nova_cleanup_needs_person{mode="audit"} > 0 unless ignoring (mode) nova_cleanup_needs_person{mode="run"})
        labels:
          severity: info
        annotations:
          summary: The Nova cleanup found problems that only a person can fix.
          description: Read the first section of {{ $labels.mode }}-latest.html on {{ $labels.instance }}.
