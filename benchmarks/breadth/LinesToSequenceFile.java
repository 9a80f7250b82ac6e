import java.io.BufferedReader;
import java.nio.file.Files;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.NullWritable;
import org.apache.hadoop.io.SequenceFile;
import org.apache.hadoop.io.SequenceFile.Writer;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.io.compress.SnappyCodec;

/** Has Hadoop store each line of a file as a value, in blocks of Snappy. */
public class LinesToSequenceFile {
  public static void main(String[] paths) throws Exception {
    try (BufferedReader lines = Files.newBufferedReader(java.nio.file.Path.of(paths[0]));
        Writer writer =
            SequenceFile.createWriter(
                new Configuration(),
                Writer.file(new Path("file://" + paths[1])),
                Writer.keyClass(NullWritable.class),
                Writer.valueClass(Text.class),
                Writer.compression(SequenceFile.CompressionType.BLOCK, new SnappyCodec()))) {
      for (String line; (line = lines.readLine()) != null; ) {
        writer.append(NullWritable.get(), new Text(line));
      }
    }
  }
}
