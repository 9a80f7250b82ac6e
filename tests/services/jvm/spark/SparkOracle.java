import com.fasterxml.jackson.databind.ObjectMapper;
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.Executors;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.classic.Dataset;
import org.apache.spark.sql.execution.arrow.ArrowBatchStreamWriter;
import scala.jdk.javaapi.CollectionConverters;

/** Runs each statement that is posted to it, and answers with the rows as an Arrow stream. */
public class SparkOracle {
  /** `metastore` holds the settings with which Spark connects to one. */
  public record Question(String session, Map<String, Object> metastore, String statement) {}

  private static final int MOST_SESSIONS = 100;
  private static final Map<Map<String, Object>, SparkSession> byMetastore = new HashMap<>();
  private static final Map<String, SparkSession> sessions =
      new LinkedHashMap<>(16, 0.75f, true) {
        @Override
        protected boolean removeEldestEntry(Map.Entry<String, SparkSession> eldest) {
          return size() > MOST_SESSIONS;
        }
      };

  public static void main(String[] arguments) throws Exception {
    var address = new InetSocketAddress(arguments[0], Integer.parseInt(arguments[1]));
    HttpServer server = HttpServer.create(address, 0);
    server.createContext("/" + System.getenv("ORACLE_PASSWORD"), SparkOracle::answer);
    server.setExecutor(Executors.newCachedThreadPool());
    server.start();
  }

  private static void answer(HttpExchange exchange) throws IOException {
    int status = 200;
    byte[] body;
    try {
      Question question = new ObjectMapper().readValue(exchange.getRequestBody(), Question.class);
      SparkSession session = session(question);
      SparkSession.setActiveSession(session);
      body = arrow((Dataset<?>) session.sql(question.statement()));
    } catch (Throwable error) {
      status = 400;
      StringBuilder causes = new StringBuilder();
      for (Throwable cause = error; cause != null; cause = cause.getCause()) {
        causes.append(cause).append('\n');
      }
      body = causes.toString().getBytes(StandardCharsets.UTF_8);
    }
    exchange.sendResponseHeaders(status, body.length);
    try (var output = exchange.getResponseBody()) {
      output.write(body);
    }
  }

  /** A session has its own settings and caches, and shares the connection to its metastore. */
  private static synchronized SparkSession session(Question question) {
    SparkSession first = byMetastore.computeIfAbsent(question.metastore(), SparkOracle::connect);
    return sessions.computeIfAbsent(question.session(), name -> first.newSession());
  }

  private static SparkSession connect(Map<String, Object> metastore) {
    // The first session's options would become everyone's defaults, so it is given none.
    SparkSession.builder().getOrCreate();
    return SparkSession.builder().enableHiveSupport().config(metastore).create();
  }

  private static byte[] arrow(Dataset<?> rows) {
    byte[][] batches = (byte[][]) rows.toArrowBatchRdd().collect();
    var stream = new ByteArrayOutputStream();
    var writer = new ArrowBatchStreamWriter(rows.schema(), stream, "UTC", false, false);
    writer.writeBatches(CollectionConverters.asScala(Arrays.asList(batches).iterator()));
    writer.end();
    return stream.toByteArray();
  }
}
