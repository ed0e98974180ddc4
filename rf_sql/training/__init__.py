"""From users' data to a model: reading the table, fitting, calibrating, tuning and sizing."""
