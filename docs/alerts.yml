---
# Prometheus alert rules for a nightly run. For another schedule, change the times.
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
          description: It may have been killed. Read journalctl -u nova-cleanup on {{ $labels.instance }}.

      - alert: NovaCleanupNoRecentSuccess
        expr: time() - nova_cleanup_last_success_timestamp_seconds{mode="run"} > 50 * 3600
        labels:
          severity: warning
        annotations:
          summary: No Nova cleanup has succeeded for two days.
          description: Check nova-cleanup.timer and run-latest.html on {{ $labels.instance }}.

      # With no success at all, or no metrics, there is no time to compare.
      - alert: NovaCleanupNeverSucceeded
        expr: >-
          (nova_cleanup_success{mode="run"} unless nova_cleanup_last_success_timestamp_seconds{mode="run"})
          or absent(nova_cleanup_success{mode="run"})
        for: 50h
        labels:
          severity: warning
        annotations:
          summary: No Nova cleanup is known to have succeeded.
          description: Check the timer, and that the node exporter reads nova_cleanup_report_dir.

      # An audit counts only where nothing runs, since its metrics stay until the next audit.
      - alert: NovaCleanupNeedsPerson
        expr: >-
          nova_cleanup_needs_person{mode="run"} > 0
          or (nova_cleanup_needs_person{mode="audit"} > 0 unless ignoring (mode) nova_cleanup_needs_person{mode="run"})
        labels:
          severity: info
        annotations:
          summary: Some findings of the Nova cleanup need a person.
          description: They come first in {{ $labels.mode }}-latest.html on {{ $labels.instance }}.
