"""The forest as flat arrays, and native prediction. Nothing here knows of SQL or of training."""
