<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>io.tensorferry</groupId>
    <artifactId>tensorferry-pekko-parent</artifactId>
    <version>0.1.0-SNAPSHOT</version>
  </parent>
  <artifactId>tensorferry-streams-pekko</artifactId>
  <description>Tensor channels as Pekko Streams sources, sinks and flows.</description>

  <properties>
    <original>streams</original>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.tensorferry</groupId>
      <artifactId>tensorferry-actors-pekko</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.pekko</groupId>
      <artifactId>pekko-stream_2.13</artifactId>
      <version>${pekko.version}</version>
    </dependency>
  </dependencies>
</project>
