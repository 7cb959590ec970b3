# docs/monitoring.md says what to do about each. alerts.test.yml tests them.
groups:
  - name: Hopwire nodes
    rules:
      - alert: HopwireNodeDown
        expr: up{job="hopwire"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: HopwireNoNodes
        expr: absent(up{job="hopwire"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus knows of no Hopwire node."

      - alert: HopwireStoreDown
        expr: hopwire_dependency_up{dependency=~"postgres|sqlite"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use {{ $labels.dependency }}, so writes fail."

      - alert: HopwireDependencyDown
        expr: hopwire_dependency_up{dependency!~"postgres|sqlite"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach {{ $labels.dependency }}."

      # On a quiet node, one failure would be a large share.
      - alert: HopwireServerErrors
        expr: |
          sum without (status) (rate(hopwire_responses_total{status=~"5.."}[5m]))
            / sum without (status) (rate(hopwire_responses_total[5m])) > 0.01
          and sum without (status) (increase(hopwire_responses_total{status=~"5.."}[5m])) > 5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} answers {{ $value | humanizePercentage }} of requests with a 5xx."

      - alert: HopwireCertificateExpiring
        expr: hopwire_tls_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A certificate of {{ $labels.instance }} has under 14 days left."

      - alert: HopwireCertificateNearlyExpired
        expr: hopwire_tls_certificate_expiry_timestamp_seconds - time() < 2 * 86400
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A certificate of {{ $labels.instance }} has under 2 days left."

  - name: Hopwire pools
    rules:
      # A pool that is not enabled is empty too, but healthy.
      - alert: HopwirePoolLow
        expr: |
          max without (instance, tier) (
            hopwire_pool_size{tier="store"} / hopwire_pool_capacity < 0.1
            and ignoring (tier) hopwire_pool_health > 0
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The pool {{ $labels.pool }} is only {{ $value | humanizePercentage }} full."

      # A pool that is not enabled generates nothing either, but holds no codes and does not miss them.
      - alert: HopwireGeneratorStopped
        expr: |
          max without (instance) (
            hopwire_pool_generating == 0 and ignoring (tier) hopwire_pool_size{tier="local"} > 0
            or hopwire_pool_generating == 0 and hopwire_pool_health == 2
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Background generation for the pool {{ $labels.pool }} is stopped."

      # In a pool that is not enabled, every acquire is meant to.
      - alert: HopwireFrequentFallbacks
        expr: |
          rate(hopwire_pool_fallbacks_total[5m]) / rate(hopwire_pool_acquires_total[5m]) > 0.1
          and increase(hopwire_pool_fallbacks_total[5m]) > 10
          and (hopwire_pool_generating == 1 or hopwire_pool_health == 2)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of acquires from the pool {{ $labels.pool }} on {{ $labels.instance }} make codes on the spot."

      - alert: HopwireCodeSpaceFilling
        expr: max without (instance) (hopwire_pool_code_space_used_ratio) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The pool {{ $labels.pool }} has spent {{ $value | humanizePercentage }} of its codes."

      - alert: HopwireCodeSpaceNearlySpent
        expr: max without (instance) (hopwire_pool_code_space_used_ratio) > 0.95
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The pool {{ $labels.pool }} has spent {{ $value | humanizePercentage }} of its codes."

  - name: Hopwire changes and clicks
    rules:
      - alert: HopwireFeedLag
        expr: hopwire_feed_lag_seconds > 5
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind on edits, and may serve old targets."

      # Much is waiting, or something is and no node sends.
      - alert: HopwireOutboxLag
        expr: |
          max without (instance) (hopwire_outbox_lag_bytes) > 64 * 1024 * 1024
          or max without (instance) (hopwire_outbox_lag_bytes) > 0
            unless sum without (instance) (rate(hopwire_events_flushed_total[5m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize1024 }}B of events wait for Kafka."

      # Three quarters of the default --outbox-limit.
      - alert: HopwireOutboxNearlyFull
        expr: max without (instance) (hopwire_outbox_lag_bytes) > 3 * 1024 * 1024 * 1024
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanize1024 }}B of events wait for Kafka. At --outbox-limit, creates stop."

      - alert: HopwireClicksDropped
        expr: increase(hopwire_clicks_lost_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is dropping clicks."

      # Half of the default --click-spool-size.
      - alert: HopwireClicksWaiting
        expr: hopwire_click_spool_bytes > 1024 * 1024 * 1024
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize1024 }}B of clicks wait on {{ $labels.instance }}. At --click-spool-size, they are dropped."
