import java.sql.Connection;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import java.util.regex.MatchResult;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Refuses SQL that Informix's manuals rule out, and rewrites the rest for H2. */
final class Translator {
  private static final String QUOTED = "--[^\n]*|'(?:[^']|'')*'|\"(?:[^\"]|\"\")*\"";
  private static final String FOREIGN =
      "\\b(OFFSET|FETCH|LIMIT|TOP|TRUE|FALSE|ILIKE|RAND|RANDOM)\\b|\\b(DATE|TIME|TIMESTAMP) *\u00a7"
          + "|\\([^()]*,[^()]*\\) *[<>]|[`{]|\\bFIRST 0\\b";

  private final Connection engine;
  private final String database;
  private final String user;
  private final boolean delimited;
  private final List<String> quoted = new ArrayList<>();

  Translator(Connection engine, String database, String user, boolean delimited) {
    this.engine = engine;
    this.database = database;
    this.user = user;
    this.delimited = delimited;
  }

  String translate(String statement) throws SQLException {
    // Quoted text is set aside as a number between section signs, so that no rule sees into it.
    String sql = replace(statement, QUOTED, found -> setAside(found.group()));
    if (find(sql, FOREIGN).find()) {
      throw syntaxError();
    }
    for (String text : quoted) {
      if (text.matches("'\\d{4}-\\d\\d-\\d\\d'")) {
        throw new SQLException("String to date conversion error", "22007", -1218);
      }
    }
    sql = replace(sql, "(?:(\\w+):)?\u00a7(\\d+)\u00a7\\.", this::owner);
    sql = replace(sql, "(\\w+):(\\w+)", found -> otherDatabase(found.group(1), found.group(2)));
    sql = replace(sql, "(?<!\\.)\\bUSER\\b", found -> setAside("'" + user + "'"));
    sql = replace(sql, "\\bMDY\\((\\d+), *(\\d+), *(\\d+)\\)", Translator::date);
    sql = replace(sql, "\\bDATETIME *\\(([^)]*)\\) (YEAR|HOUR) TO (SECOND|FRACTION\\(5\\))", Translator::moment);
    if (find(sql, "\\bDATETIME\\b").find()) {
      throw new SQLException("Too many digits in a datetime or interval.", "22008", -1261);
    }
    sql = replace(sql, "(\\w+) = \u00a7(\\d+)\u00a7", this::truth);
    sql = sql.replace("r.primary", "r." + setAsideName("primary"));
    sql = sql.replace("LVARCHAR", "VARCHAR").replace(" AS JSON)", " AS VARCHAR)");
    sql = select(sql, true);
    return replace(sql, "\u00a7(\\d+)\u00a7", found -> quoted.get(Integer.parseInt(found.group(1))));
  }

  private String setAside(String text) {
    if (text.startsWith("--")) {
      return " ";
    }
    if (text.startsWith("\"") && !delimited) {
      text = "'" + text.substring(1, text.length() - 1).replace("'", "''") + "'";
    }
    quoted.add(text);
    return "\u00a7" + (quoted.size() - 1) + "\u00a7";
  }

  /** Each owner in each database is an H2 schema, named "database:owner". */
  private String schema(String name) {
    return setAsideName(name) + ".";
  }

  private String setAsideName(String name) {
    quoted.add("\"" + name + "\"");
    return "\u00a7" + (quoted.size() - 1) + "\u00a7";
  }

  private String owner(MatchResult found) {
    String owner = quoted.get(Integer.parseInt(found.group(2)));
    if (!owner.matches("'.*'|\"(informix|ann|bob)\"")) {
      return found.group(); // It is a table, before the name of its column.
    }
    String where = found.group(1) == null ? database : found.group(1);
    return schema(where + ":" + owner.substring(1, owner.length() - 1));
  }

  private String otherDatabase(String name, String table) {
    if (!name.matches("[a-z]\\w*")) {
      return name + ":" + table;
    }
    try (ResultSet found = engine.getMetaData().getTables(null, name + ":%", table, null)) {
      return schema(found.next() ? found.getString(2) : name) + table;
    } catch (SQLException error) {
      throw new IllegalStateException(error);
    }
  }

  /** H2 compares no BOOLEAN with 't' or 'f'. */
  private String truth(MatchResult found) {
    String literal = quoted.get(Integer.parseInt(found.group(2)));
    if (!literal.matches("'[tf]'")) {
      return found.group();
    }
    try (ResultSet column = engine.getMetaData().getColumns(null, null, null, found.group(1))) {
      boolean isTruth = column.next() && column.getInt(5) == java.sql.Types.BOOLEAN;
      return isTruth ? found.group(1) + " = " + literal.equals("'t'") : found.group();
    } catch (SQLException error) {
      throw new IllegalStateException(error);
    }
  }

  private static String date(MatchResult found) {
    Function<Integer, Integer> part = place -> Integer.parseInt(found.group(place));
    return "DATE '" + LocalDate.of(part.apply(3), part.apply(1), part.apply(2)) + "'";
  }

  private static String moment(MatchResult found) {
    boolean dated = found.group(2).equals("YEAR");
    String fraction = found.group(3).equals("SECOND") ? "" : "\\.\\d{1,5}";
    String fields = (dated ? "\\d{4}-\\d\\d-\\d\\d " : "") + "\\d\\d:\\d\\d:\\d\\d" + fraction;
    if (!found.group(1).matches(fields)) {
      return found.group();
    }
    return (dated ? "TIMESTAMP '" : "'") + found.group(1) + "'";
  }

  /** Moves SKIP and FIRST to the end, and shuffles the rows that ORDER BY leaves tied. */
  private String select(String sql, boolean mayLimit) throws SQLException {
    StringBuilder whole = new StringBuilder();
    StringBuilder outer = new StringBuilder();
    int depth = 0;
    int start = 0;
    for (int i = 0; i < sql.length(); i++) {
      char c = sql.charAt(i);
      if (c == '(' && depth++ == 0) {
        start = i + 1;
      } else if (c == ')' && --depth == 0) {
        boolean inFrom = outer.toString().matches("(?is).*\\bFROM\\s*");
        whole.append('(').append(select(sql.substring(start, i), mayLimit && inFrom)).append(')');
        outer.append("()");
      } else if (depth == 0) {
        whole.append(c);
        outer.append(c);
      }
    }
    Matcher head = find(whole.toString(), "^\\s*SELECT( SKIP (\\d+))?( FIRST (\\d+))? ");
    if (!head.find()) {
      return whole.toString();
    }
    if (!mayLimit && (head.group(1) != null || head.group(3) != null)) {
      throw new SQLException("Cannot use first, limit or skip in this context.", "IX000", -944);
    }
    return "SELECT "
        + whole.substring(head.end())
        + (mayLimit ? shuffle(outer.toString()) : "")
        + (head.group(1) == null ? "" : " OFFSET " + head.group(2) + " ROWS")
        + (head.group(3) == null ? "" : " FETCH FIRST " + head.group(4) + " ROWS ONLY");
  }

  private String shuffle(String outer) throws SQLException {
    if (find(outer, "\\b(COUNT|MIN|MAX|SUM|DISTINCT|UNION|GROUP)\\b").find()) {
      return "";
    }
    Matcher order = find(outer, "(?s)\\bFROM +(\\w*).*\\bORDER BY (.*)");
    if (!order.find()) {
      return " ORDER BY RAND()";
    }
    // The primary key leaves no ties, and H2 then reads it in order without sorting.
    List<String> key = new ArrayList<>();
    try (ResultSet parts = engine.getMetaData().getPrimaryKeys(null, null, order.group(1))) {
      while (parts.next()) {
        key.add(parts.getString(4));
      }
    }
    return !key.isEmpty() && List.of(order.group(2).split(", ")).containsAll(key) ? "" : ", RAND()";
  }

  static SQLException syntaxError() {
    return new SQLException("A syntax error has occurred.", "42000", -201);
  }

  private static Matcher find(String text, String pattern) {
    return Pattern.compile(pattern, Pattern.CASE_INSENSITIVE).matcher(text);
  }

  private static String replace(String text, String pattern, Function<MatchResult, String> by) {
    return find(text, pattern).replaceAll(found -> Matcher.quoteReplacement(by.apply(found)));
  }
}
