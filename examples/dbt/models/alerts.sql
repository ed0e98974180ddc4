SELECT * FROM read_parquet('today.parquet')
