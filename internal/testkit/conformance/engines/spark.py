"""Spark with Delta, writing to Azurite through hadoop-azure."""

import tempfile

from py4j.java_gateway import JavaObject
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, Row, SparkSession

from protocol import ACCOUNT, ENDPOINT, KEY, Reply, Request, rows, serve

FEED, MAPPING = "delta.enableChangeDataFeed", "delta.columnMapping.mode"

with open("hosts", "w") as hosts:  # the only name that the JVM can resolve
    hosts.write("127.0.0.1 localhost\n")

SETTINGS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    # Azurite has the blob endpoint only.
    "spark.hadoop.fs.azure.abfs.endpoint": ENDPOINT,
    "spark.hadoop.fs.azure.account.auth.type": "SharedKey",
    "spark.hadoop.fs.azure.account.key": KEY,
    "spark.hadoop.fs.azure.account.hns.enabled": "false",
    "spark.hadoop.fs.azure.fns.account.service.type": "BLOB",
    "spark.hadoop.fs.azure.always.use.https": "false",
    "spark.hadoop.fs.azure.networking.library": "JDK_HTTP_URL_CONNECTION",
    "spark.hadoop.fs.azure.metrics.collection.enabled": "false",
    "spark.hadoop.fs.azure.enable.autothrottling": "false",
    # A skip of the clock must not look like a dead executor.
    "spark.network.timeout": "10000d",
    # Pins outlast the retention.
    "spark.databricks.delta.vacuum.enforceTimeTravelWithinDeletedFileRetentionDuration": "false",
    # The rest saves CPU on tiny tables.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseSerialGC -Xms1g -Djdk.net.hosts.file=hosts",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.maxPlanStringLength": "100",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "1",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.codegen.cache.maxEntries": "5000",
}
spark = SparkSession.builder.master("local[1]").config(map=SETTINGS).getOrCreate()
spark.sparkContext.setLogLevel("OFF")
jvm = spark._jvm


def url(address: str) -> str:
    container, path = address.split("/", 1)
    return f"abfs://{container}@{ACCOUNT}.dfs.core.windows.net/{path}"


def sql(r: Request, statement: str) -> list[Row]:
    """Runs a statement, in which TABLE_ is the request's table and NEW_ROWS its rows."""
    values = f"(SELECT * FROM VALUES {', '.join(f'({i}L, {day!r}, {n}L)' for i, day, n in r.new_rows())} AS v(id, day, amount))"
    return spark.sql(statement.replace("TABLE_", f"delta.`{url(r.table)}`").replace("NEW_ROWS", values)).collect()


def log(r: Request) -> JavaObject:
    return jvm.org.apache.spark.sql.delta.DeltaLog.forTable(spark._jsparkSession, url(r.table))


def enabled(r: Request, name: str) -> bool:
    return name in r.properties


def collect(frame: DataFrame) -> Reply:
    return rows(row.asDict() for row in frame.collect())


def follow(r: Request, checkpoint: str) -> Reply:
    """Runs a stream until it has caught up."""
    found: list[Row] = []
    option = "readChangeFeed" if enabled(r, FEED) else "ignoreChanges"
    stream = spark.readStream.format("delta").option(option, "true").load(url(r.table)).writeStream
    stream = stream.foreachBatch(lambda batch, _: found.extend(batch.collect())).option("checkpointLocation", checkpoint)
    stream.trigger(availableNow=True).start().awaitTermination()
    return rows(row.asDict() for row in found)


class Spark:
    def name(self, _: Request) -> Reply:
        return Reply(lines=[f"Spark {spark.version} with Delta {getattr(jvm.io.delta, 'package').VERSION()}"])

    def replace(self, r: Request) -> None:
        partitions = "".join(f"PARTITIONED BY ({column})" for column in r.partitions())
        properties = ", ".join(f"'{name}' = '{value}'" for name, value in r.properties.items())
        create = f"CREATE OR REPLACE TABLE TABLE_ USING delta {partitions} TBLPROPERTIES ({properties}) AS SELECT * FROM NEW_ROWS"
        if enabled(r, FEED) and enabled(r, MAPPING):  # then Spark refuses new columns and files in one commit
            if log(r).tableExists():
                self.empty(r)
            sql(r, f"{create} WHERE false")
            self.append(r)
        else:
            sql(r, create)

    def append(self, r: Request) -> None:
        sql(r, "INSERT INTO TABLE_ (id, day, amount) SELECT * FROM NEW_ROWS")

    def overwrite(self, r: Request) -> None:
        sql(r, "INSERT OVERWRITE TABLE_ (id, day, amount) SELECT * FROM NEW_ROWS")

    def merge(self, r: Request) -> None:
        sql(r, """MERGE INTO TABLE_ t USING NEW_ROWS s ON t.id % 10 = s.id % 10 AND t.day = s.day
            WHEN MATCHED THEN UPDATE SET amount = s.amount
            WHEN NOT MATCHED THEN INSERT (id, day, amount) VALUES (s.id, s.day, s.amount)""")

    def delete(self, r: Request, vectors: bool = False) -> None:
        spark.conf.set("spark.databricks.delta.delete.deletionVectors.persistent", vectors)
        sql(r, f"DELETE FROM TABLE_ WHERE {r.some_rows()}")

    def delete_with_vectors(self, r: Request) -> None:
        if not log(r).unsafeVolatileSnapshot().metadata().configuration().contains("delta.enableDeletionVectors"):
            sql(r, "ALTER TABLE TABLE_ SET TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')")
        self.delete(r, vectors=True)

    def empty(self, r: Request) -> None:
        sql(r, "DELETE FROM TABLE_")

    def optimize(self, r: Request) -> None:
        sql(r, "OPTIMIZE TABLE_" if r.pick % 2 else "OPTIMIZE TABLE_ ZORDER BY (id)")

    def change_schema(self, r: Request) -> None:
        sql(r, f"ALTER TABLE TABLE_ ADD COLUMN extra{r.pick} bigint")
        if enabled(r, MAPPING) and r.pick % 2:
            sql(r, f"ALTER TABLE TABLE_ RENAME COLUMN extra{r.pick} TO renamed{r.pick}")

    def restore(self, r: Request) -> None:
        sql(r, f"RESTORE TABLE TABLE_ TO VERSION AS OF {r.version}")

    def clone(self, r: Request) -> None:
        sql(r, f"CREATE OR REPLACE TABLE TABLE_ SHALLOW CLONE delta.`{url(r.other)}` TBLPROPERTIES ('{FEED}' = '{enabled(r, FEED)}')")

    def fail(self, r: Request) -> None:
        """The second task fails, after the first has written its file."""
        try:
            sql(r, "INSERT INTO TABLE_ (id, day, amount) SELECT id, 'monday', if(id = 0, 0, raise_error('killed')) FROM range(0, 2, 1, 2)")
        except (PySparkException, Py4JJavaError) as error:
            if "killed" in str(error):
                return
            raise
        raise AssertionError("the write was meant to fail")

    def vacuum(self, r: Request) -> None:
        sql(r, "VACUUM TABLE_")

    def clean_log(self, r: Request) -> None:
        log(r).checkpoint()  # Spark cleans up after each checkpoint

    def resume(self, r: Request) -> Reply:
        return follow(r, url(r.other))

    def peek(self, r: Request) -> Reply:
        """What the stream would read if it resumed now. It runs from a copy of the checkpoint."""
        fs, settings = jvm.org.apache.hadoop.fs, spark._jsc.hadoopConfiguration()
        with tempfile.TemporaryDirectory() as folder:
            source, copy = fs.Path(url(r.other)), fs.Path(f"file://{folder}/copy")
            fs.FileUtil.copy(source.getFileSystem(settings), source, copy.getFileSystem(settings), copy, False, settings)
            return follow(r, copy.toString())

    def detail(self, r: Request) -> Reply:
        detail = sql(r, "DESCRIBE DETAIL TABLE_")[0]
        return Reply(version=log(r).unsafeVolatileSnapshot().version(), files=detail.numFiles, bytes=detail.sizeInBytes)

    def needs(self, r: Request) -> Reply:
        table, paths = log(r), []
        for file in table.unsafeVolatileSnapshot().allFiles().collectAsList():
            paths.append(file.path())
            vector = file.deletionVector()
            if vector is not None and vector.isOnDisk():
                paths.append(vector.absolutePath(table.dataPath()).toString())
        return Reply(lines=paths)

    def dry_run(self, r: Request) -> Reply:
        return Reply(lines=[row.path for row in sql(r, "VACUUM TABLE_ DRY RUN")])

    def read(self, r: Request) -> Reply:
        return collect(spark.read.format("delta").option("versionAsOf", r.version).load(url(r.table)))

    def changes(self, r: Request) -> Reply:
        feed = spark.read.format("delta").options(readChangeFeed=True, startingVersion=r.version, endingVersion=r.version)
        return collect(feed.load(url(r.table)))


serve(Spark())
launcher = spark.sparkContext._gateway.proc
launcher.stdin.close()  # which ends the JVM
launcher.wait()
