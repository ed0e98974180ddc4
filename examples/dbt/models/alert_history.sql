{{ config(materialized='incremental') }}

-- Each alert is kept with the prediction, and the model, of the night on which it arrived.
SELECT * FROM {{ ref('scored_alerts') }}
{% if is_incremental() %}
WHERE alert_id > (SELECT max(alert_id) FROM {{ this }})
{% endif %}
