<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>io.tensorferry</groupId>
    <artifactId>tensorferry-pekko-parent</artifactId>
    <version>0.1.0-SNAPSHOT</version>
  </parent>
  <artifactId>tensorferry-versions-pekko</artifactId>
  <description>Versions of a model: publish once, and every replica switches whole.</description>

  <properties>
    <original>versions</original>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.tensorferry</groupId>
      <artifactId>tensorferry-actors-pekko</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>io.tensorferry</groupId>
      <artifactId>tensorferry-cluster-pekko</artifactId>
      <version>${project.version}</version>
      <optional>true</optional>
    </dependency>
  </dependencies>
</project>
