name: alerts
profile: alerts

flags:
  send_anonymous_usage_stats: false

models:
  alerts:
    +materialized: table
    scored_alerts:
      +materialized: view
