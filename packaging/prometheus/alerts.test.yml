# promtool test rules alerts.test.yml
# A sample a minute. In each case, the series that are not expected must stay quiet.
rule_files:
  - alerts.yml

tests:
  - name: a node that stays down, and one that only restarts
    interval: 1m
    input_series:
      - {series: 'up{job="hopwire", instance="a"}', values: 1 0x9}
      - {series: 'up{job="hopwire", instance="b"}', values: 1 1 1 1 0 1x5}
      - {series: 'up{job="other", instance="c"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 2m, alertname: HopwireNodeDown}
      - eval_time: 4m
        alertname: HopwireNodeDown
        exp_alerts:
          - exp_labels: {severity: critical, job: hopwire, instance: a}
            exp_annotations: {summary: a cannot be scraped.}
      - {eval_time: 10m, alertname: HopwireNoNodes}
      - eval_time: 25m
        alertname: HopwireNoNodes
        exp_alerts:
          - exp_labels: {severity: critical, job: hopwire}
            exp_annotations: {summary: Prometheus knows of no Hopwire node.}

  - name: the store is urgent, and other services are not
    interval: 1m
    input_series:
      - {series: 'hopwire_dependency_up{instance="a", dependency="postgres"}', values: 0x10}
      - {series: 'hopwire_dependency_up{instance="a", dependency="redis"}', values: 0x10}
      - {series: 'hopwire_dependency_up{instance="a", dependency="kafka"}', values: 1x10}
      - {series: 'hopwire_dependency_up{instance="b", dependency="sqlite"}', values: 1x10}
    alert_rule_test:
      - eval_time: 2m
        alertname: HopwireStoreDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, dependency: postgres}
            exp_annotations: {summary: "a cannot use postgres, so writes fail."}
      - {eval_time: 2m, alertname: HopwireDependencyDown}
      - eval_time: 6m
        alertname: HopwireDependencyDown
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, dependency: redis}
            exp_annotations: {summary: a cannot reach redis.}

  - name: many errors, a small share of them, and a few on a quiet node
    interval: 1m
    input_series:
      - {series: 'hopwire_responses_total{instance="a", status="302"}', values: 0+900x15}
      - {series: 'hopwire_responses_total{instance="a", status="503"}', values: 0+100x15}
      - {series: 'hopwire_responses_total{instance="b", status="404"}', values: 0+90000x15}
      - {series: 'hopwire_responses_total{instance="b", status="500"}', values: 0+100x15}
      - {series: 'hopwire_responses_total{instance="c", status="503"}', values: 0+0.5x15}
    alert_rule_test:
      - eval_time: 12m
        alertname: HopwireServerErrors
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a answers 10% of requests with a 5xx.}

  - name: certificates with 1, 10 and 60 days left
    interval: 1m
    input_series:
      - {series: 'hopwire_tls_certificate_expiry_timestamp_seconds{instance="a"}', values: 86400x70}
      - {series: 'hopwire_tls_certificate_expiry_timestamp_seconds{instance="b"}', values: 864000x70}
      - {series: 'hopwire_tls_certificate_expiry_timestamp_seconds{instance="c"}', values: 5184000x70}
    alert_rule_test:
      - eval_time: 65m
        alertname: HopwireCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: A certificate of a has under 14 days left.}
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: A certificate of b has under 14 days left.}
      - eval_time: 65m
        alertname: HopwireCertificateNearlyExpired
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: A certificate of a has under 2 days left.}

  - name: pools that are low, full, paused, paused and dry, and not enabled
    interval: 1m
    input_series:
      - {series: 'hopwire_pool_size{instance="a", pool="low", tier="store"}', values: 50x20}
      - {series: 'hopwire_pool_capacity{instance="a", pool="low", tier="store"}', values: 1000x20}
      - {series: 'hopwire_pool_health{instance="a", pool="low"}', values: 1x20}
      - {series: 'hopwire_pool_generating{instance="a", pool="low"}', values: 1x20}
      - {series: 'hopwire_pool_acquires_total{instance="a", pool="low"}', values: 0+100x20}
      - {series: 'hopwire_pool_fallbacks_total{instance="a", pool="low"}', values: 0+25x20}

      - {series: 'hopwire_pool_size{instance="a", pool="full", tier="store"}', values: 900x20}
      - {series: 'hopwire_pool_size{instance="a", pool="full", tier="local"}', values: 90x20}
      - {series: 'hopwire_pool_capacity{instance="a", pool="full", tier="store"}', values: 1000x20}
      - {series: 'hopwire_pool_health{instance="a", pool="full"}', values: 1x20}
      - {series: 'hopwire_pool_generating{instance="a", pool="full"}', values: 1x20}
      - {series: 'hopwire_pool_acquires_total{instance="a", pool="full"}', values: 0+1000x20}
      - {series: 'hopwire_pool_fallbacks_total{instance="a", pool="full"}', values: 0+25x20}

      - {series: 'hopwire_pool_size{instance="a", pool="paused", tier="local"}', values: 90x20}
      - {series: 'hopwire_pool_generating{instance="a", pool="paused"}', values: 0x20}
      - {series: 'hopwire_pool_size{instance="b", pool="paused", tier="local"}', values: 90x20}
      - {series: 'hopwire_pool_generating{instance="b", pool="paused"}', values: 0x20}

      - {series: 'hopwire_pool_size{instance="a", pool="dry", tier="local"}', values: 0x20}
      - {series: 'hopwire_pool_health{instance="a", pool="dry"}', values: 2x20}
      - {series: 'hopwire_pool_generating{instance="a", pool="dry"}', values: 0x20}

      - {series: 'hopwire_pool_size{instance="a", pool="spot", tier="store"}', values: 0x20}
      - {series: 'hopwire_pool_size{instance="a", pool="spot", tier="local"}', values: 0x20}
      - {series: 'hopwire_pool_capacity{instance="a", pool="spot", tier="store"}', values: 1000x20}
      - {series: 'hopwire_pool_health{instance="a", pool="spot"}', values: 0x20}
      - {series: 'hopwire_pool_generating{instance="a", pool="spot"}', values: 0x20}
      - {series: 'hopwire_pool_acquires_total{instance="a", pool="spot"}', values: 0+100x20}
      - {series: 'hopwire_pool_fallbacks_total{instance="a", pool="spot"}', values: 0+100x20}
    alert_rule_test:
      - {eval_time: 3m, alertname: HopwirePoolLow}
      - eval_time: 18m
        alertname: HopwirePoolLow
        exp_alerts:
          - exp_labels: {severity: warning, pool: low}
            exp_annotations: {summary: The pool low is only 5% full.}
      - {eval_time: 10m, alertname: HopwireGeneratorStopped}
      - eval_time: 18m
        alertname: HopwireGeneratorStopped
        exp_alerts:
          - exp_labels: {severity: warning, pool: paused}
            exp_annotations: {summary: Background generation for the pool paused is stopped.}
          - exp_labels: {severity: warning, pool: dry}
            exp_annotations: {summary: Background generation for the pool dry is stopped.}
      - eval_time: 18m
        alertname: HopwireFrequentFallbacks
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, pool: low}
            exp_annotations: {summary: 25% of acquires from the pool low on a make codes on the spot.}

  - name: a code space fills, and the node that reserved last knows best
    interval: 1m
    input_series:
      - {series: 'hopwire_pool_code_space_used_ratio{instance="a", pool="short"}', values: 0.7x30}
      - {series: 'hopwire_pool_code_space_used_ratio{instance="b", pool="short"}', values: 0.7x9 0.85x9 0.97x9}
    alert_rule_test:
      - {eval_time: 9m, alertname: HopwireCodeSpaceFilling}
      - eval_time: 18m
        alertname: HopwireCodeSpaceFilling
        exp_alerts:
          - exp_labels: {severity: warning, pool: short}
            exp_annotations: {summary: The pool short has spent 85% of its codes.}
      - {eval_time: 18m, alertname: HopwireCodeSpaceNearlySpent}
      - eval_time: 28m
        alertname: HopwireCodeSpaceNearlySpent
        exp_alerts:
          - exp_labels: {severity: critical, pool: short}
            exp_annotations: {summary: The pool short has spent 97% of its codes.}

  - name: a node falls behind the feed
    interval: 1m
    input_series:
      - {series: 'hopwire_feed_lag_seconds{instance="a"}', values: 0+60x5}
      - {series: 'hopwire_feed_lag_seconds{instance="b"}', values: 0.5 0.5 0.5 8 0.5}
    alert_rule_test:
      - eval_time: 3m
        alertname: HopwireFeedLag
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a is 3m 0s behind on edits, and may serve old targets."}

  - name: outboxes that are stuck, busy, idle and nearly full
    interval: 1m
    input_series:
      - {series: 'hopwire_outbox_lag_bytes{job="stuck", instance="a"}', values: 2048x15}
      - {series: 'hopwire_events_flushed_total{job="stuck", instance="a"}', values: 7x15}
      - {series: 'hopwire_outbox_lag_bytes{job="busy", instance="a"}', values: 2048x15}
      - {series: 'hopwire_events_flushed_total{job="busy", instance="a"}', values: 0x15}
      - {series: 'hopwire_events_flushed_total{job="busy", instance="b"}', values: 0+500x15}
      - {series: 'hopwire_outbox_lag_bytes{job="idle", instance="a"}', values: 0x15}
      - {series: 'hopwire_outbox_lag_bytes{job="full", instance="a"}', values: 3758096384x15}
      - {series: 'hopwire_events_flushed_total{job="full", instance="a"}', values: 0+500x15}
    alert_rule_test:
      - eval_time: 12m
        alertname: HopwireOutboxLag
        exp_alerts:
          - exp_labels: {severity: warning, job: stuck}
            exp_annotations: {summary: 2kiB of events wait for Kafka.}
          - exp_labels: {severity: warning, job: full}
            exp_annotations: {summary: 3.5GiB of events wait for Kafka.}
      - eval_time: 12m
        alertname: HopwireOutboxNearlyFull
        exp_alerts:
          - exp_labels: {severity: critical, job: full}
            exp_annotations: {summary: "3.5GiB of events wait for Kafka. At --outbox-limit, creates stop."}

  - name: a spool fills, drops clicks, and recovers
    interval: 1m
    input_series:
      - {series: 'hopwire_click_spool_bytes{instance="a"}', values: 2147483648x10 0x20}
      - {series: 'hopwire_clicks_lost_total{instance="a"}', values: 0x5 40x25}
      - {series: 'hopwire_click_spool_bytes{instance="b"}', values: 8192x30}
      - {series: 'hopwire_clicks_lost_total{instance="b"}', values: 9x5 0x25}
    alert_rule_test:
      - eval_time: 8m
        alertname: HopwireClicksWaiting
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "2GiB of clicks wait on a. At --click-spool-size, they are dropped."}
      - eval_time: 8m
        alertname: HopwireClicksDropped
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: a is dropping clicks.}
      - {eval_time: 25m, alertname: HopwireClicksDropped}
