SELECT count(*) AS alerts, avg((incident = predicted_incident)::INT) AS accuracy
FROM {{ ref('alert_history') }}
HAVING alerts <> 1000 OR accuracy < 0.8
