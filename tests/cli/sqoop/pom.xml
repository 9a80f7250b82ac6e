<?xml version="1.0" encoding="UTF-8"?>
<!-- What Sqoop needs besides Hadoop's jars, so that tests can compare with its output. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>dask-etl</groupId>
  <artifactId>test-sqoop</artifactId>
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
              <groupId>org.apache.sqoop</groupId>
              <artifactId>sqoop</artifactId>
              <version>1.4.7</version>
              <classifier>hadoop260</classifier>
            </artifactItem>
            <!-- Old enough for Sqoop's parser, and new enough for Hadoop's. -->
            <artifactItem>
              <groupId>commons-cli</groupId>
              <artifactId>commons-cli</artifactId>
              <version>1.4</version>
            </artifactItem>
            <artifactItem>
              <groupId>commons-lang</groupId>
              <artifactId>commons-lang</artifactId>
              <version>2.6</version>
            </artifactItem>
            <artifactItem>
              <groupId>org.json</groupId>
              <artifactId>json</artifactId>
              <version>20090211</version>
            </artifactItem>
            <artifactItem>
              <groupId>org.postgresql</groupId>
              <artifactId>postgresql</artifactId>
              <version>42.7.4</version>
            </artifactItem>
          </artifactItems>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
