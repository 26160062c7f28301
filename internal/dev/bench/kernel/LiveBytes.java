import io.delta.kernel.Table;
import io.delta.kernel.defaults.engine.DefaultEngine;
import io.delta.kernel.internal.InternalScanFileUtils;
import org.apache.hadoop.conf.Configuration;

/** Prints the size of a table's live files, read without their statistics. With no table, it only starts the engine. */
public class LiveBytes {
  public static void main(String[] args) throws Exception {
    var engine = DefaultEngine.create(new Configuration());
    long bytes = 0;
    for (String path : args) {
      var scan = Table.forPath(engine, path).getLatestSnapshot(engine).getScanBuilder().build();
      try (var batches = scan.getScanFiles(engine)) {
        while (batches.hasNext()) {
          try (var rows = batches.next().getRows()) {
            while (rows.hasNext()) {
              bytes += InternalScanFileUtils.getAddFileStatus(rows.next()).getSize();
            }
          }
        }
      }
    }
    System.out.println(bytes);
  }
}
