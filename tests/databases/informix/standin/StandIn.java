import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Proxy;
import java.sql.Connection;
import java.sql.Driver;
import java.sql.DriverPropertyInfo;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Types;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Queue;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.Function;
import java.util.logging.Logger;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * A strict stand-in for Informix and its driver, written from the manuals, on an H2 server.
 * A database whose name starts with "ansi" or "unlogged" behaves as that kind does.
 */
public final class StandIn implements Driver {
  /** Every statement that this process has sent. */
  public final Queue<String> log = new ConcurrentLinkedQueue<>();
  /** Error codes, each of which fails one statement with a range or SKIP. */
  public final Queue<Integer> faults = new ConcurrentLinkedQueue<>();
  /** Given DDL, a database and a user, runs it and returns an error's message, or "". */
  public static Function<String[], String> definer;

  /** Informix's codes for H2's broken constraints and its lock time-out. */
  private static final Map<String, Integer> CODES =
      Map.of("23502", -391, "23503", -692, "23505", -268, "23506", -691, "23513", -530, "HYT00", -244);
  private static final String NAME = "((?:'\\w+'\\.)?(?:\"(?:[^\"]|\"\")*\"|\\w+))";
  private static final Pattern UNDONE =
      Pattern.compile("(?s)(?:CREATE TABLE " + NAME + "|ALTER TABLE " + NAME + " ADD " + NAME + ") .*");
  private static final Pattern URL =
      Pattern.compile("jdbc:informix-sqli://([\\d.]+:\\d+)/(\\w+):(.*)");

  @Override
  public Connection connect(String url, Properties given) throws SQLException {
    Matcher parts = URL.matcher(url);
    if (!parts.matches() || !List.of(parts.group(3).split(";")).contains("INFORMIXSERVER=standin")) {
      throw new SQLException("INFORMIXSERVER does not match: " + url, "IX000", -761);
    }
    if (!"s3cret".equals(given.getProperty("password"))) {
      throw new SQLException("Incorrect password: " + url + given, "IX000", -951);
    }
    String user = given.getProperty("user");
    return new Session(parts.group(1), parts.group(2), user, url.contains("DELIMIDENT=y")).open();
  }

  private final class Session {
    private final Connection engine;
    private final String database;
    private final String user;
    private final boolean delimited;
    private boolean locksWhatItReads;
    /** H2 commits DDL at once, so a rollback has to take it back. */
    private final Deque<String> undo = new ArrayDeque<>();

    Session(String server, String database, String user, boolean delimited) throws SQLException {
      this.database = database;
      this.user = user;
      this.delimited = delimited;
      locksWhatItReads = database.startsWith("ansi");
      try {
        Driver h2 = (Driver) Class.forName("org.h2.Driver").getConstructor().newInstance();
        engine = h2.connect("jdbc:h2:tcp://" + server + "/mem:standin;NON_KEYWORDS=USER", new Properties());
      } catch (ReflectiveOperationException error) {
        throw new IllegalStateException(error);
      }
      engine.setSchema(database + ":" + user);
      if (!database.startsWith("ansi")) {
        String path = "SET SCHEMA_SEARCH_PATH \"%1$s:informix\", \"%1$s:ann\", \"%1$s:bob\"";
        engine.createStatement().execute(String.format(path, database));
      }
    }

    Connection open() {
      return wrap(Connection.class, engine, (name, arguments, real) -> {
        if (name.matches("setAutoCommit|commit|rollback")) {
          requireLogging();
          real.call();
          while (name.equals("rollback") && !undo.isEmpty()) {
            definer.apply(new String[] {undo.pop(), database, user});
          }
          undo.clear();
          return null;
        } else if (name.equals("prepareStatement")) {
          arguments[0] = translate((String) arguments[0]);
          return statement(java.sql.PreparedStatement.class, real.call());
        } else if (name.equals("createStatement")) {
          return statement(Statement.class, real.call());
        }
        return real.call();
      });
    }

    private void requireLogging() throws SQLException {
      if (database.startsWith("unlogged")) {
        throw new SQLException("Transaction not available.", "IX000", -256);
      }
    }

    private String translate(String sql) throws SQLException {
      log.add(sql);
      if (sql.matches("SET LOCK MODE TO WAIT \\d+")) {
        return "SET LOCK_TIMEOUT 5000";
      }
      if (sql.equals("SET ISOLATION TO COMMITTED READ LAST COMMITTED")) {
        requireLogging();
        locksWhatItReads = false;
        return "SET LOCK_TIMEOUT 5000";
      }
      if (sql.matches("(?s)(CREATE|ALTER|DROP) .*")) {
        define(sql);
        return "SET LOCK_TIMEOUT 5000";
      }
      if (sql.matches("(?s)INSERT INTO (\\S+) .* (FROM|JOIN) \\1 .*")) {
        throw new SQLException("Cannot modify table or view used in subquery.", "IX000", -360);
      }
      if (!sql.matches("(?is)(SELECT|INSERT|UPDATE|DELETE|MERGE)\\b.*") || sql.matches("(?is)INSERT.*\\), *\\(.*")) {
        throw Translator.syntaxError();
      }
      if (locksWhatItReads) {
        throw new SQLException("ISAM error: no more locks", "IX000", -134);
      }
      boolean page = sql.matches("(?s).*( SKIP | >= ).*") && !sql.contains("etl_bound");
      Integer fault = page ? faults.poll() : null;
      if (fault != null) {
        throw new SQLException("Could not read the next row.", "IX000", fault);
      }
      return new Translator(engine, database, user, delimited).translate(sql);
    }

    private void define(String sql) throws SQLException {
      if (!delimited && sql.contains("\"")) {
        throw Translator.syntaxError();
      }
      String error = definer.apply(new String[] {sql, database, user});
      if (!error.isEmpty()) {
        throw new SQLException(error, "42000", -201);
      }
      Matcher made = UNDONE.matcher(sql);
      if (made.matches()) {
        undo.push(made.group(1) != null
            ? "DROP TABLE " + made.group(1)
            : "ALTER TABLE " + made.group(2) + " DROP (" + made.group(3) + ")");
      }
    }

    private Object statement(Class<?> kind, Object statement) {
      return wrap(kind, statement, (name, arguments, real) -> {
        if (name.startsWith("execute") && arguments != null) {
          arguments[0] = translate((String) arguments[0]);
        }
        if (name.equals("setObject") && arguments[1] instanceof java.time.temporal.Temporal) {
          throw new SQLException("Method not supported", "IX000", -79700);
        }
        // IBM's driver copies the fields of a date, where H2 would count its days from 1970.
        if (name.matches("setDate|setTimestamp")) {
          Object fields = arguments[1] instanceof java.sql.Date day
              ? day.toLocalDate()
              : ((java.sql.Timestamp) arguments[1]).toLocalDateTime();
          ((java.sql.PreparedStatement) statement).setObject((int) arguments[0], fields);
          return null;
        }
        Object found = real.call();
        return found instanceof ResultSet rows ? result(rows) : found;
      });
    }
  }

  private static ResultSet result(ResultSet rows) throws SQLException {
    ResultSetMetaData columns = rows.getMetaData();
    return wrap(ResultSet.class, rows, (name, arguments, real) -> {
      if (name.equals("getObject") && arguments.length > 1) {
        throw new SQLException("Method not supported", "IX000", -79700);
      }
      if (name.equals("getString") && columns.getColumnType((int) arguments[0]) == Types.DATE) {
        // As DBDATE has it by default.
        return rows.getDate((int) arguments[0]) == null ? null : String.format("%tD", rows.getDate((int) arguments[0]));
      }
      // IBM's driver copies the fields of a date, where H2 would count its days from 1970.
      if (name.equals("getDate") && real.call() != null) {
        return java.sql.Date.valueOf(rows.getObject((int) arguments[0], java.time.LocalDate.class));
      }
      if (name.equals("getTimestamp") && real.call() != null) {
        return java.sql.Timestamp.valueOf(rows.getObject((int) arguments[0], java.time.LocalDateTime.class));
      }
      return name.equals("getMetaData") ? header(columns) : real.call();
    });
  }

  private static ResultSetMetaData header(ResultSetMetaData columns) {
    return wrap(ResultSetMetaData.class, columns, (name, arguments, real) -> {
      if (!name.matches("getColumnTypeName|getScale")) {
        return real.call();
      }
      String type = columns.getColumnTypeName((int) arguments[0]);
      if (name.equals("getScale")) {
        return type.equals("DECFLOAT") ? 255 : real.call();
      }
      return switch (type) {
        case "CHARACTER" -> "char";
        case "CHARACTER VARYING" -> "varchar";
        case "CHARACTER LARGE OBJECT" -> "text";
        case "BINARY LARGE OBJECT" -> "byte";
        case "INTEGER" -> "int";
        case "REAL" -> "smallfloat";
        case "DOUBLE PRECISION" -> "float";
        case "DECFLOAT", "NUMERIC" -> "decimal";
        case "TIMESTAMP" -> "datetime year to fraction(5)";
        default -> type.toLowerCase();
      };
    });
  }

  private interface Handler {
    Object handle(String name, Object[] arguments, Callable<Object> real) throws Exception;
  }

  private static <T> T wrap(Class<T> kind, Object target, Handler handler) {
    Class<?>[] kinds = {kind};
    return kind.cast(Proxy.newProxyInstance(StandIn.class.getClassLoader(), kinds, (self, method, arguments) -> {
      try {
        return handler.handle(method.getName(), arguments, () -> method.invoke(target, arguments));
      } catch (InvocationTargetException error) {
        if (error.getCause() instanceof SQLException cause) {
          if (CODES.containsKey(cause.getSQLState())) {
            throw new SQLException("The statement failed.", "IX000", CODES.get(cause.getSQLState()));
          }
          boolean noTable = cause.getSQLState().matches("42S0[234]|90079");
          throw new SQLException(cause.getMessage(), "42000", noTable ? -206 : -201);
        }
        throw error.getCause();
      }
    }));
  }

  @Override
  public boolean acceptsURL(String url) {
    return url.startsWith("jdbc:informix-sqli:");
  }

  @Override
  public DriverPropertyInfo[] getPropertyInfo(String url, Properties given) {
    return new DriverPropertyInfo[0];
  }

  @Override
  public int getMajorVersion() {
    return 1;
  }

  @Override
  public int getMinorVersion() {
    return 0;
  }

  @Override
  public boolean jdbcCompliant() {
    return false;
  }

  @Override
  public Logger getParentLogger() {
    return Logger.getGlobal();
  }
}
