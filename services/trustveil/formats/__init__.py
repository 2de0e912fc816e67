"""Users' files in and out: CSV, workbooks, Parquet and the like."""
