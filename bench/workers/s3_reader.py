"""s3_reader.py URL: answers a line with the seconds to get the executable, the next with a hash."""

import hashlib
import sys
import time

import boto3
from botocore.config import Config

from bench import jax_files
from bucket.s3 import ACCESS_KEY, BUCKET, REGION, SECRET_KEY

client = boto3.client(
    "s3",
    endpoint_url=sys.argv[1],
    aws_access_key_id=ACCESS_KEY,
    aws_secret_access_key=SECRET_KEY,
    region_name=REGION,
    config=Config(proxies={}, response_checksum_validation="when_required"),
)
client.head_object(Bucket=BUCKET, Key="step")
print("ready")
for _ in sys.stdin:
    start = time.perf_counter()
    executable = jax_files.unpack(client.get_object(Bucket=BUCKET, Key="step")["Body"].read())
    print(time.perf_counter() - start)
    input()
    print(hashlib.sha256(executable).hexdigest())
    del executable
