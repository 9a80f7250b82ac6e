import java.io.IOException;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.NullWritable;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.lib.db.DBWritable;
import org.apache.hadoop.mapreduce.lib.db.DataDrivenDBInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.util.GenericOptionsParser;

/** Writes a table's int_id column as text, by key ranges as Sqoop does. Arguments: TABLE OUT. */
public class TableToText {
  public static class Id extends LongWritable implements DBWritable {
    public void readFields(ResultSet row) throws SQLException {
      set(row.getLong(1));
    }

    public void write(PreparedStatement statement) throws SQLException {
      statement.setLong(1, get());
    }
  }

  public static class Lines extends Mapper<LongWritable, Id, NullWritable, Id> {
    @Override
    protected void map(LongWritable number, Id id, Context out)
        throws IOException, InterruptedException {
      out.write(NullWritable.get(), id);
    }
  }

  public static void main(String[] words) throws Exception {
    Configuration settings = new Configuration();
    String[] arguments = new GenericOptionsParser(settings, words).getRemainingArgs();
    settings.set("mapreduce.jdbc.password", System.getenv("JDBC_PASSWORD"));
    Job job = Job.getInstance(settings);
    DataDrivenDBInputFormat.setInput(job, Id.class, arguments[0], null, "int_id", "int_id");
    job.setMapperClass(Lines.class);
    job.setNumReduceTasks(0);
    FileOutputFormat.setOutputPath(job, new Path(arguments[1]));
    System.exit(job.waitForCompletion(false) ? 0 : 1);
  }
}
