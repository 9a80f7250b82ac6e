import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.conf.Configuration;
import org.apache.sqoop.Sqoop;

/** Runs the Sqoop command in each file, whose arguments are on one line each, in one JVM. */
public class Commands {
  public static void main(String[] files) throws Exception {
    for (String file : files) {
      Configuration settings = new Configuration();
      // By default the client sleeps for whole seconds before it sees that a job is done.
      settings.setInt("mapreduce.client.progressmonitor.pollinterval", 20);
      int code = Sqoop.runTool(Files.readAllLines(Path.of(file)).toArray(new String[0]), settings);
      if (code != 0) System.exit(code);
    }
    System.exit(0);
  }
}
