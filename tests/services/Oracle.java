import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.examples.WordCount;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.InputSplit;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.RecordReader;
import org.apache.hadoop.mapreduce.TaskAttemptContext;
import org.apache.hadoop.mapreduce.TaskAttemptID;
import org.apache.hadoop.mapreduce.lib.input.FileSplit;
import org.apache.hadoop.mapreduce.lib.input.TextInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.mapreduce.task.TaskAttemptContextImpl;

/** Answers each line of JSON with a line of JSON that says what Hadoop does. See oracle.py. */
public class Oracle {
  public static void main(String[] arguments) throws Exception {
    ObjectMapper json = new ObjectMapper();
    Configuration defaults = new Configuration();
    defaults.size(); // Parse the default settings once, not for every question.
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = in.readLine()) != null; ) {
      Object reply;
      try {
        reply = Map.of("answer", answer(json.readTree(line), new Configuration(defaults)));
      } catch (Exception error) {
        reply = Map.of("error", error.toString());
      }
      System.out.write(json.writeValueAsBytes(reply));
      System.out.println();
    }
    System.exit(0);
  }

  static Object answer(JsonNode question, Configuration settings) throws Exception {
    JsonNode changes = question.get("settings");
    changes.fieldNames().forEachRemaining(name -> settings.set(name, changes.get(name).asText()));
    Job job = Job.getInstance(settings);
    for (JsonNode path : question.get("paths")) {
      TextInputFormat.addInputPath(job, new Path(path.asText()));
    }
    return switch (question.get("about").asText()) {
      case "splits" -> splits(job);
      case "records" -> records(job);
      default -> wordCount(job, new Path(question.get("output").asText()));
    };
  }

  static Object splits(Job job) throws Exception {
    List<Object> splits = new ArrayList<>();
    for (InputSplit each : new TextInputFormat().getSplits(job)) {
      FileSplit split = (FileSplit) each;
      String path = split.getPath().toUri().getPath();
      splits.add(List.of(path, split.getStart(), split.getLength(), split.getLocations()));
    }
    return splits;
  }

  static Object records(Job job) throws Exception {
    TextInputFormat format = new TextInputFormat();
    TaskAttemptContext task = new TaskAttemptContextImpl(job.getConfiguration(), new TaskAttemptID());
    List<Object> splits = new ArrayList<>();
    for (InputSplit split : format.getSplits(job)) {
      List<Object> records = new ArrayList<>();
      try (RecordReader<LongWritable, Text> reader = format.createRecordReader(split, task)) {
        reader.initialize(split, task);
        while (reader.nextKeyValue()) {
          records.add(List.of(reader.getCurrentKey().get(), reader.getCurrentValue().toString()));
        }
      }
      splits.add(records);
    }
    return splits;
  }

  /** Runs the example's own mapper and reducer. Its main method would end this process. */
  static Object wordCount(Job job, Path output) throws Exception {
    job.setMapperClass(WordCount.TokenizerMapper.class);
    job.setCombinerClass(WordCount.IntSumReducer.class);
    job.setReducerClass(WordCount.IntSumReducer.class);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(IntWritable.class);
    FileOutputFormat.setOutputPath(job, output);
    if (!job.waitForCompletion(false)) {
      throw new IllegalStateException("WordCount failed; see Hadoop's log.");
    }
    Map<String, Long> counters = new HashMap<>();
    job.getCounters().forEach(group -> group.forEach(c -> counters.put(c.getName(), c.getValue())));
    return counters;
  }
}
