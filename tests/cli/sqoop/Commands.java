import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.sqoop.Sqoop;

/** Runs the Sqoop command in each file, whose arguments are on one line each, in one JVM. */
public class Commands {
  public static void main(String[] files) throws Exception {
    for (String file : files) {
      int code = Sqoop.runTool(Files.readAllLines(Path.of(file)).toArray(new String[0]));
      if (code != 0) System.exit(code);
    }
    System.exit(0);
  }
}
