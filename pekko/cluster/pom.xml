<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>io.tensorferry</groupId>
    <artifactId>tensorferry-pekko-parent</artifactId>
    <version>0.1.0-SNAPSHOT</version>
  </parent>
  <artifactId>tensorferry-cluster-pekko</artifactId>
  <description>Channels between Pekko Cluster members, TensorRef and broadcast.</description>

  <properties>
    <original>cluster</original>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.tensorferry</groupId>
      <artifactId>tensorferry-actors-pekko</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.pekko</groupId>
      <artifactId>pekko-cluster-typed_2.13</artifactId>
      <version>${pekko.version}</version>
    </dependency>
    <dependency>
      <groupId>com.fasterxml.jackson.core</groupId>
      <artifactId>jackson-annotations</artifactId>
      <version>${old.jackson.version}</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>
</project>
