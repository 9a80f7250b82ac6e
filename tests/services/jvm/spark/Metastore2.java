import java.net.InetSocketAddress;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.TUGIBasedProcessor;
import org.apache.hadoop.hive.thrift.TUGIContainingTransport;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** Hive Metastore 2.3 on the given host and port. Its own main listens on every address. */
public class Metastore2 {
  public static void main(String[] arguments) throws Exception {
    HiveConf settings = new HiveConf(HiveMetaStore.HMSHandler.class);
    TxnDbUtil.prepDb(settings); // The tables of locks and transactions.
    IHMSHandler handler =
        RetryingHMSHandler.getProxy(
            settings, new HiveMetaStore.HMSHandler("metastore", settings, false), false);
    var address = new InetSocketAddress(arguments[0], Integer.parseInt(arguments[1]));
    var server =
        new TThreadPoolServer.Args(new TServerSocket(address))
            .processor(new TUGIBasedProcessor<>(handler))
            .transportFactory(new TUGIContainingTransport.Factory());
    new TThreadPoolServer(server).serve();
  }
}
