"""What delta-rs and pyarrow make of a table in Azurite: peer.py write|read|versions|inventory TARGET ENDPOINT KEY."""
import json
import os
import sys
import time

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, write_deltalake

verb, target, endpoint, key = sys.argv[1:]
# Unless it is told of the emulator, delta-rs lists with startFrom, which Azurite ignores.
os.environ["AZURITE_BLOB_STORAGE_URL"] = endpoint.rsplit("/", 1)[0]
storage = {
    "azure_storage_use_emulator": "true",
    "azure_storage_account_name": "devstoreaccount1",
    "azure_storage_account_key": key,
    "allow_http": "true",
}
REGIONS = ["plain", "a b", "50%", "a+b", "10:00", "żółć"]


def table():
    return DeltaTable(target, storage_options=storage)


def write(first, mode):
    ids = range(first, first + 60)
    rows = pa.table({"id": list(ids), "region": [REGIONS[i % len(REGIONS)] for i in ids]})
    properties = {"delta.deletedFileRetentionDuration": "interval 0 seconds"} if first == 0 else None
    write_deltalake(target, rows, partition_by=["region"], mode=mode, configuration=properties, storage_options=storage)


def describe():
    t = table()
    sizes = pa.table(t.get_add_actions()).column("size_bytes").to_pylist()
    rows = sorted(f"{row['id']} {row['region']}" for row in t.to_pyarrow_table().to_pylist())
    return {"Version": t.version(), "Files": len(sizes), "Bytes": sum(sizes), "Rows": rows}


def versions():
    """Whether each version can be read in full."""
    readable = []
    for version in range(table().version() + 1):
        try:
            DeltaTable(target, version=version, storage_options=storage).to_pyarrow_table()
            readable.append(True)
        except FileNotFoundError:
            readable.append(False)
    return readable


def inventory():
    read = pq.read_table(target)
    age = lambda row: "recent" if abs(row["modificationTime"] / 1000 - time.time()) < 600 else "wrong"
    return {
        "Schema": [f"{field.name} {field.type}" for field in read.schema],
        "Rows": [f"{row['path']} {row['length']} {row['isDir']} {age(row)}" for row in read.to_pylist()],
    }


if verb == "write":
    write(0, "append")
    write(100, "overwrite")
    write(200, "append")
    table().create_checkpoint()
    table().delete("id < 110")
    write(300, "append")
    table().optimize.compact()
print(json.dumps({"inventory": inventory, "versions": versions}.get(verb, describe)()), flush=True)
os._exit(0)  # the library's threads can abort an orderly exit
