SELECT file_row_number AS alert_id, * EXCLUDE (file_row_number)
FROM read_parquet('today.parquet', file_row_number = true)
