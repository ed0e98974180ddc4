CREATE OR REPLACE MODEL `ops.incident_forest`
OPTIONS (
  model_type = 'RANDOM_FOREST_CLASSIFIER',
  input_label_cols = ['incident'],
  num_parallel_tree = 50,
  colsample_bynode = 0.35
) AS
SELECT * EXCEPT (hour) FROM `ops.alerts`;

CREATE OR REPLACE VIEW `ops.pages` AS
SELECT error_rate, replicas, incident
FROM ML.PREDICT(MODEL `ops.incident_forest`, TABLE `ops.new_alerts`)
WHERE predicted_incident = 1;
