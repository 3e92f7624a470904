"""Objects and listings in S3, GCS and Azure as reads. fsspec's file systems do the talking."""
