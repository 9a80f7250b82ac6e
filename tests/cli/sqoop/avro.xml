<?xml version="1.0" encoding="UTF-8"?>
<!-- The Avro that Sqoop was built for, which is older than Hadoop's. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>dask-etl</groupId>
  <artifactId>test-sqoop-avro</artifactId>
  <version>1</version>
  <packaging>pom</packaging>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration>
          <artifactItems>
            <artifactItem>
              <groupId>org.apache.avro</groupId>
              <artifactId>avro</artifactId>
              <version>1.8.1</version>
            </artifactItem>
            <artifactItem>
              <groupId>org.apache.avro</groupId>
              <artifactId>avro-mapred</artifactId>
              <version>1.8.1</version>
              <classifier>hadoop2</classifier>
            </artifactItem>
            <artifactItem>
              <groupId>org.codehaus.jackson</groupId>
              <artifactId>jackson-core-asl</artifactId>
              <version>1.9.13</version>
            </artifactItem>
            <artifactItem>
              <groupId>org.codehaus.jackson</groupId>
              <artifactId>jackson-mapper-asl</artifactId>
              <version>1.9.13</version>
            </artifactItem>
            <artifactItem>
              <groupId>com.thoughtworks.paranamer</groupId>
              <artifactId>paranamer</artifactId>
              <version>2.7</version>
            </artifactItem>
          </artifactItems>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
