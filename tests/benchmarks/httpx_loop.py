"""What `actlatch run` is compared with: each row of a file is posted, and nothing is recorded."""

import csv
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

file, url, threads = sys.argv[1:]


def post(row):
    client.post(f"{url}/{row['target']}", json={"text": row["text"]}).raise_for_status()


with (
    Path(file).open(newline="") as rows,
    httpx.Client(trust_env=False) as client,
    ThreadPoolExecutor(int(threads)) as pool,
):
    list(pool.map(post, csv.DictReader(rows)))
