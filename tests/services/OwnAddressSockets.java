import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import org.apache.hadoop.net.StandardSocketFactory;

/**
 * Makes a DataNode call from its own loopback address. The NameNode knows a DataNode by the address
 * that it calls from, which would otherwise be 127.0.0.1 for all of them.
 */
public class OwnAddressSockets extends StandardSocketFactory {
  @Override
  public Socket createSocket() throws IOException {
    Socket socket = super.createSocket();
    socket.bind(new InetSocketAddress(System.getProperty("own.address"), 0));
    return socket;
  }
}
