"""delta-rs, writing to Azurite."""

import os

import deltalake
import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, write_deltalake
from deltalake.exceptions import CommitFailedError

from protocol import ACCOUNT, ENDPOINT, KEY, Reply, Request, rows, serve

# Azurite ignores a listing's startFrom. Only in its emulator mode does delta-rs allow for that.
os.environ["AZURITE_BLOB_STORAGE_URL"] = f"http://{ENDPOINT}"
STORAGE = {
    "azure_storage_account_name": ACCOUNT,
    "azure_storage_account_key": KEY,
    "azure_storage_use_emulator": "true",
    "allow_http": "true",
}
SCHEMA = pa.schema({"id": pa.int64(), "day": pa.string(), "amount": pa.int64()})
handles: dict[str, DeltaTable] = {}


def load(r: Request, version: int | None = None) -> DeltaTable:
    return DeltaTable(f"abfs://{r.table}", version=version, storage_options=STORAGE)


def latest(r: Request) -> DeltaTable:
    """The writer's own handle, which saves reading the whole log for each request. Rows are read through a new one."""
    if r.table in handles:
        handles[r.table].update_incremental()
    else:
        handles.clear()
        handles[r.table] = load(r)
    return handles[r.table]


def batch(r: Request, table: DeltaTable) -> pa.Table:
    schema = pa.schema(table.schema().to_arrow())
    return pa.Table.from_pylist([dict(zip(SCHEMA.names, row)) for row in r.new_rows()], schema)


class DeltaRs:
    def name(self, _: Request) -> Reply:
        return Reply(lines=[f"delta-rs {deltalake.__version__}"])

    def replace(self, r: Request) -> None:
        DeltaTable.create(f"abfs://{r.table}", SCHEMA, "overwrite", r.partitions(), configuration=r.properties, storage_options=STORAGE)
        handles.clear()
        self.append(r)

    def append(self, r: Request) -> None:
        table = latest(r)
        write_deltalake(table, batch(r, table), mode="append")

    def overwrite(self, r: Request) -> None:
        table = latest(r)
        write_deltalake(table, batch(r, table), mode="overwrite")

    def merge(self, r: Request) -> None:
        table = latest(r)
        merge = table.merge(batch(r, table), "t.id % 10 = s.id % 10 AND t.day = s.day", source_alias="s", target_alias="t")
        merge.when_matched_update({"amount": "s.amount"}).when_not_matched_insert_all().execute()

    def delete(self, r: Request) -> None:
        latest(r).delete(r.some_rows())

    def optimize(self, r: Request) -> None:
        if r.pick % 2:
            latest(r).optimize.compact()
        else:
            latest(r).optimize.z_order(["id"])

    def change_schema(self, r: Request) -> None:
        table, column = latest(r), f"extra{r.pick}"
        wider = batch(r, table).append_column(column, pa.array(range(len(r.new_rows()))))
        if r.pick % 3 == 0:
            table.alter.add_columns(deltalake.Field(column, "long"))
        elif r.pick % 3 == 1:
            write_deltalake(table, wider, mode="append", schema_mode="merge")
        else:
            write_deltalake(table, wider, mode="overwrite", schema_mode="overwrite")

    def restore(self, r: Request) -> None:
        latest(r).restore(r.version)

    def fail(self, r: Request) -> None:
        """Loses the race for a commit, after writing its files."""
        self.append(r)
        loser = load(r)
        self.delete(r)
        try:
            loser.update({"amount": "amount + 1"}, commit_properties=CommitProperties(max_commit_retries=0))
        except CommitFailedError:
            return
        raise AssertionError("the write was meant to fail")

    def vacuum(self, r: Request) -> None:
        latest(r).vacuum(dry_run=False, full=r.pick % 2 == 0)

    def clean_log(self, r: Request) -> None:
        table = latest(r)
        table.create_checkpoint()
        table.cleanup_metadata()

    def detail(self, r: Request) -> Reply:
        table = latest(r)
        sizes = table.get_add_actions().column("size_bytes").to_pylist()
        return Reply(version=table.version(), files=len(sizes), bytes=sum(sizes))

    def needs(self, r: Request) -> Reply:
        return Reply(lines=latest(r).file_uris())

    def dry_run(self, r: Request) -> Reply:
        return Reply(lines=latest(r).vacuum(dry_run=True, full=True))

    def read(self, r: Request) -> Reply:
        return rows(pa.table(load(r, r.version).scan()).to_pylist())

    def changes(self, r: Request) -> Reply:
        return rows(pa.table(load(r, r.version).load_cdf(r.version, r.version)).to_pylist())


serve(DeltaRs())
