import com.mysql.cj.MysqlConnection;
import com.mysql.cj.Query;
import com.mysql.cj.interceptors.QueryInterceptor;
import com.mysql.cj.log.Log;
import com.mysql.cj.protocol.Resultset;
import com.mysql.cj.protocol.ServerSession;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.time.ZoneOffset;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import org.apache.flink.api.common.JobID;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFilterFunction;
import org.apache.flink.api.connector.source.Source;
import org.apache.flink.cdc.connectors.mysql.source.MySqlSource;
import org.apache.flink.cdc.connectors.postgres.source.PostgresSourceBuilder;
import org.apache.flink.cdc.debezium.table.DebeziumChangelogMode;
import org.apache.flink.cdc.debezium.table.RowDataDebeziumDeserializeSchema;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.SavepointFormatType;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.jobgraph.SavepointRestoreSettings;
import org.apache.flink.runtime.jobmaster.JobResult;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.RowType;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.HasTableOperations;
import org.apache.iceberg.Schema;
import org.apache.iceberg.Snapshot;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.flink.CatalogLoader;
import org.apache.iceberg.flink.FlinkSchemaUtil;
import org.apache.iceberg.flink.TableLoader;
import org.apache.iceberg.flink.sink.FlinkSink;
import org.apache.iceberg.types.Conversions;
import org.apache.iceberg.types.Types;
import org.apache.iceberg.types.Types.NestedField;

/**
 * Mirrors the benchmarks' table into Iceberg with Flink CDC, on a cluster inside this JVM. The
 * arguments are "load" and a row count or "catch-up" and the last id, then a table, a folder and a
 * file for the result. The source's URL is in SOURCE_URL.
 *
 * <p>It uses the DataStream API because the SQL planner follows an upsert source with an operator
 * that keeps every row in state, which an upsert sink does not need.
 */
public final class FlinkMirror {
  // One reader and one writer for each of the benchmarks' two cores. A log has only one reader.
  private static final int PARALLELISM = 2;
  // Each chunk costs a connection and several queries, which the default of 8,096 rows multiplies.
  private static final int CHUNK_ROWS = 50_000;
  // Fewer round trips than the default of 1,024.
  private static final int FETCH_ROWS = 10_000;

  private static final Schema SCHEMA =
      new Schema(
          List.of(
              NestedField.required(1, "id", Types.LongType.get()),
              NestedField.optional(2, "account", Types.IntegerType.get()),
              NestedField.optional(3, "quantity", Types.IntegerType.get()),
              NestedField.optional(4, "price", Types.DecimalType.of(12, 2)),
              NestedField.optional(5, "weight", Types.DoubleType.get()),
              NestedField.optional(6, "active", Types.BooleanType.get()),
              NestedField.optional(7, "born", Types.DateType.get()),
              NestedField.optional(8, "updated", Types.TimestampType.withoutZone()),
              NestedField.optional(9, "status", Types.StringType.get()),
              NestedField.optional(10, "email", Types.StringType.get()),
              NestedField.optional(11, "city", Types.StringType.get()),
              NestedField.optional(12, "note", Types.StringType.get())),
          Set.of(1));

  // The tasks run in this JVM, so they report through these.
  private static final CompletableFuture<Clock> STARTED = new CompletableFuture<>();
  private static final CompletableFuture<Void> ALL_READ = new CompletableFuture<>();
  private static final AtomicLong ROWS_READ = new AtomicLong();

  private FlinkMirror() {}

  public static void main(String[] args) {
    int status = 0;
    try {
      Goal goal = new Goal(args[0].equals("load"), Long.parseLong(args[1]));
      Files.writeString(Path.of(args[4]), run(goal, args[2], Path.of(args[3])));
    } catch (Throwable e) {
      e.printStackTrace();
      status = 1;
    }
    Runtime.getRuntime().halt(status); // the cluster's threads would keep the JVM alive
  }

  /** Returns the result as JSON. */
  private static String run(Goal goal, String name, Path folder) throws Exception {
    org.apache.hadoop.conf.Configuration hadoop = new org.apache.hadoop.conf.Configuration();
    // No checksum file beside each file: object stores have none either.
    hadoop.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem");
    CatalogLoader catalogs =
        CatalogLoader.hadoop("lake", hadoop, Map.of("warehouse", folder.resolve("warehouse").toString()));
    Catalog catalog = catalogs.loadCatalog();
    TableIdentifier id = TableIdentifier.of("flink", name);
    Table table =
        goal.load()
            ? catalog
                .buildTable(id, SCHEMA)
                .withProperty("format-version", "2")
                .withProperty("write.upsert.enabled", "true")
                .withProperty("write.parquet.compression-codec", "zstd")
                .create()
            : catalog.loadTable(id);

    Configuration settings = settings(folder);
    JobGraph job = plan(settings, source(name), TableLoader.fromCatalog(catalogs, id), goal);
    Path resume = folder.resolve("state").resolve("resume");
    if (!goal.load()) {
      job.setSavepointRestoreSettings(SavepointRestoreSettings.forPath(Files.readString(resume)));
    }
    MiniCluster cluster =
        new MiniCluster(
            new MiniClusterConfiguration.Builder()
                .setConfiguration(settings)
                .setCommonBindAddress("127.0.0.1")
                .setNumSlotsPerTaskManager(PARALLELISM)
                .build());
    cluster.start();
    JobID jobId = cluster.submitJob(job).get().getJobID();
    Clock end = awaitCommit(cluster, jobId, table, goal);

    // Untimed: the job moves from the copy to the log, and confirms its position, only at checkpoints.
    for (int i = 0; i < 4; i++) {
      Thread.sleep(500);
      cluster.triggerCheckpoint(jobId).get();
    }
    String savepoints = resume.getParent().toUri().toString();
    Files.writeString(resume, cluster.stopWithSavepoint(jobId, savepoints, false, SavepointFormatType.NATIVE).get());

    Clock start = STARTED.get();
    String metadata = ((HasTableOperations) table).operations().refresh().metadataFileLocation();
    return "{\"Elapsed\": %d, \"CPU\": %d, \"PeakRSS\": %d, \"Metadata\": \"%s\"}"
        .formatted(end.wall() - start.wall(), end.cpu() - start.cpu(), peakRss(), metadata);
  }

  private static Configuration settings(Path folder) {
    return Configuration.fromMap(
        Map.ofEntries(
            Map.entry("parallelism.default", String.valueOf(PARALLELISM)),
            // No copy of each row between chained operators.
            Map.entry("pipeline.object-reuse", "true"),
            // Each checkpoint closes files and commits, so they are rare. The last is on demand.
            Map.entry("execution.checkpointing.interval", "10s"),
            Map.entry("execution.checkpointing.dir", folder.resolve("state").toUri().toString()),
            // A restart would pass for slowness.
            Map.entry("restart-strategy.type", "none"),
            Map.entry("jobmanager.bind-host", "127.0.0.1"),
            Map.entry("taskmanager.bind-host", "127.0.0.1"),
            Map.entry("taskmanager.host", "127.0.0.1"),
            // The REST endpoint cannot be turned off. The web UI's jar is absent.
            Map.entry("rest.bind-address", "127.0.0.1"),
            Map.entry("rest.address", "127.0.0.1"),
            Map.entry("rest.bind-port", "0")));
  }

  private static JobGraph plan(Configuration settings, Source<RowData, ?, ?> source, TableLoader table, Goal goal) {
    StreamExecutionEnvironment env = new StreamExecutionEnvironment(settings);
    DataStream<RowData> rows =
        env.fromSource(source, WatermarkStrategy.noWatermarks(), "source").uid("source").filter(new Watch(goal));
    FlinkSink.forRowData(rows).tableLoader(table).upsert(true).uidPrefix("sink").append();
    return env.getStreamGraph().getJobGraph();
  }

  private static Source<RowData, ?, ?> source(String table) {
    URI url = URI.create(System.getenv("SOURCE_URL"));
    String database = url.getPath().substring(1);
    String[] user = url.getUserInfo().split(":", 2);
    RowType type = FlinkSchemaUtil.convert(SCHEMA);
    RowDataDebeziumDeserializeSchema rows =
        RowDataDebeziumDeserializeSchema.newBuilder()
            .setPhysicalRowType(type)
            .setResultTypeInfo(InternalTypeInfo.of(type))
            .setServerTimeZone(ZoneOffset.UTC)
            // One row for an update, not two, and PostgreSQL needs no REPLICA IDENTITY FULL.
            .setChangelogMode(DebeziumChangelogMode.UPSERT)
            .build();
    Properties debezium = new Properties();
    // Four times the defaults, so that the reading thread seldom waits for the task.
    debezium.setProperty("max.batch.size", "8192");
    debezium.setProperty("max.queue.size", "32768");
    // By default an empty queue costs a sleep of 500 ms.
    debezium.setProperty("poll.interval.ms", "10");

    // Both skip the backfill, which reads the log once for each chunk: upserts make replays harmless.
    if (url.getScheme().equals("mysql")) {
      Properties jdbc = new Properties();
      jdbc.setProperty("queryInterceptors", BinaryLogStatus.class.getName());
      jdbc.setProperty("allowPublicKeyRetrieval", "true");
      jdbc.forEach((key, value) -> debezium.put("database." + key, value));
      return MySqlSource.<RowData>builder()
          .hostname(url.getHost())
          .port(url.getPort())
          .username(user[0])
          .password(user[1])
          .databaseList(database)
          .tableList(database + "." + table)
          .serverId("5400-" + (5400 + PARALLELISM))
          .serverTimeZone("UTC")
          .splitSize(CHUNK_ROWS)
          .fetchSize(FETCH_ROWS)
          .skipSnapshotBackfill(true)
          .jdbcProperties(jdbc)
          .debeziumProperties(debezium)
          .deserializer(rows)
          .build();
    }
    debezium.setProperty("publication.name", "flink_" + table);
    debezium.setProperty("publication.autocreate.mode", "disabled");
    return PostgresSourceBuilder.PostgresIncrementalSource.<RowData>builder()
        .hostname(url.getHost())
        .port(url.getPort())
        .username(user[0])
        .password(user[1])
        .database(database)
        .schemaList("public")
        .tableList("public." + table)
        .decodingPluginName("pgoutput")
        .slotName("flink_" + table)
        // Confirm at once, or the server would decode one catch-up again in the next.
        .lsnCommitCheckpointsDelay(0)
        .splitSize(CHUNK_ROWS)
        .fetchSize(FETCH_ROWS)
        .skipSnapshotBackfill(true)
        .debeziumProperties(debezium)
        .deserializer(rows)
        .build();
  }

  /** Asks for a checkpoint as soon as the last row is read, and returns when the lake has it. */
  private static Clock awaitCommit(MiniCluster cluster, JobID job, Table table, Goal goal) throws Exception {
    Snapshot before = table.currentSnapshot();
    CompletableFuture<JobResult> ended = cluster.requestJobResult(job);
    CompletableFuture.anyOf(ALL_READ, ended).get();
    CompletableFuture<String> checkpoint = null;
    long checked = before == null ? 0 : before.sequenceNumber();
    while (!ended.isDone()) {
      if (checkpoint == null || checkpoint.isCompletedExceptionally()) {
        checkpoint = cluster.triggerCheckpoint(job);
      }
      Thread.sleep(10);
      table.refresh();
      Clock now = Clock.now();
      for (Snapshot snapshot : table.snapshots()) {
        if (snapshot.sequenceNumber() > checked) {
          if (goal.isMetBy(table, snapshot)) {
            return now;
          }
          checked = snapshot.sequenceNumber();
        }
      }
    }
    throw new IllegalStateException("the job ended early", ended.get().getSerializedThrowable().orElse(null));
  }

  /** Asks Linux directly, since the usage that a parent is given starts from the parent's own peak. */
  private static long peakRss() throws IOException {
    String peak = Files.readString(Path.of("/proc/self/status")).split("VmHWM:")[1];
    return Long.parseLong(peak.substring(0, peak.indexOf("kB")).strip()) * 1024;
  }

  private record Clock(long wall, long cpu) {
    static Clock now() {
      Duration cpu = ProcessHandle.current().info().totalCpuDuration().orElseThrow();
      return new Clock(System.nanoTime(), cpu.toNanos());
    }
  }

  /** The value is a load's row count, or a catch-up's last id. */
  private record Goal(boolean load, long value) {
    boolean isMetBy(Table table, Snapshot snapshot) {
      if (load) {
        return Long.parseLong(snapshot.summary().get("total-records")) >= value;
      }
      for (DataFile file : snapshot.addedDataFiles(table.io())) {
        Long highest = Conversions.fromByteBuffer(Types.LongType.get(), file.upperBounds().get(1));
        if (highest >= value) {
          return true;
        }
      }
      return false;
    }
  }

  /** Passes every row. It is chained to the source, and opens just before the source does. */
  private static final class Watch extends RichFilterFunction<RowData> {
    private static final long serialVersionUID = 1;
    private final boolean load;
    private final long value;

    Watch(Goal goal) {
      load = goal.load();
      value = goal.value();
    }

    @Override
    public void open(OpenContext context) {
      STARTED.complete(Clock.now());
    }

    @Override
    public boolean filter(RowData row) {
      if ((load ? ROWS_READ.incrementAndGet() : row.getLong(0)) == value) {
        ALL_READ.complete(null);
      }
      return true;
    }
  }

  /** Has the driver answer SHOW MASTER STATUS, which Flink CDC 3.5 sends and MySQL 8.4 renamed. */
  public static final class BinaryLogStatus implements QueryInterceptor {
    private Connection connection;

    @Override
    public QueryInterceptor init(MysqlConnection connection, Properties properties, Log log) {
      this.connection = (Connection) connection;
      return this;
    }

    @Override
    @SuppressWarnings("unchecked") // the driver has one kind of result set
    public <T extends Resultset> T preProcess(Supplier<String> sql, Query query) {
      if (!"SHOW MASTER STATUS".equalsIgnoreCase(sql.get())) {
        return null;
      }
      try {
        return (T) connection.createStatement().executeQuery("SHOW BINARY LOG STATUS");
      } catch (SQLException e) {
        throw new IllegalStateException(e);
      }
    }

    @Override
    public <T extends Resultset> T postProcess(Supplier<String> sql, Query query, T result, ServerSession session) {
      return null;
    }

    @Override
    public boolean executeTopLevelOnly() {
      return true;
    }

    @Override
    public void destroy() {}
  }
}
