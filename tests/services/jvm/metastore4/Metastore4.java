import java.sql.DriverManager;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.PersistenceManagerProvider;
import org.apache.hadoop.hive.metastore.conf.MetastoreConf;

/** Hive Metastore 4 on the given host and port. */
public class Metastore4 {
  /** The metastore creates its other tables itself, and its jars have no script for these. */
  private static final String LOCK_TABLES =
      """
      CREATE TABLE HIVE_LOCKS (
        HL_LOCK_EXT_ID BIGINT, HL_LOCK_INT_ID BIGINT, HL_TXNID BIGINT,
        HL_DB VARCHAR(128), HL_TABLE VARCHAR(256), HL_PARTITION VARCHAR(767),
        HL_LOCK_STATE CHAR(1), HL_LOCK_TYPE CHAR(1),
        HL_LAST_HEARTBEAT BIGINT, HL_ACQUIRED_AT BIGINT, HL_HEARTBEAT_COUNT INTEGER,
        HL_USER VARCHAR(128), HL_HOST VARCHAR(128), HL_AGENT_INFO VARCHAR(128),
        HL_BLOCKEDBY_EXT_ID BIGINT, HL_BLOCKEDBY_INT_ID BIGINT,
        PRIMARY KEY (HL_LOCK_EXT_ID, HL_LOCK_INT_ID));
      CREATE TABLE NEXT_LOCK_ID (NL_NEXT BIGINT);
      INSERT INTO NEXT_LOCK_ID VALUES (1);
      CREATE TABLE AUX_TABLE (
        MT_KEY1 VARCHAR(128), MT_KEY2 BIGINT, MT_COMMENT VARCHAR(255),
        PRIMARY KEY (MT_KEY1, MT_KEY2))""";

  /** Its fast queries fail on a table that no slow one has yet created. */
  private static final String MODELS =
      "MDatabase MTable MPartition MTableColumnStatistics MPartitionColumnStatistics MConstraint"
          + " MFunction MCreationMetadata MPartitionPrivilege MPartitionColumnPrivilege";

  public static void main(String[] arguments) throws Throwable {
    String database = System.getProperty("javax.jdo.option.ConnectionURL");
    try (var connection = DriverManager.getConnection(database)) {
      for (String statement : LOCK_TABLES.split(";")) {
        connection.createStatement().execute(statement);
      }
    }
    System.setProperty("metastore.thrift.bind.host", arguments[0]);
    PersistenceManagerProvider.updatePmfProperties(MetastoreConf.newMetastoreConf());
    try (var store = PersistenceManagerProvider.getPersistenceManager()) {
      for (String model : MODELS.split(" ")) {
        store.newQuery(Class.forName("org.apache.hadoop.hive.metastore.model." + model)).execute();
      }
    }
    HiveMetaStore.main(new String[] {"-p", arguments[1]});
  }
}
