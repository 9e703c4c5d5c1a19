<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>io.tensorferry</groupId>
    <artifactId>tensorferry-pekko-parent</artifactId>
    <version>0.1.0-SNAPSHOT</version>
  </parent>
  <artifactId>tensorferry-actors-pekko</artifactId>
  <description>Tensor channels for Pekko Typed.</description>

  <properties>
    <original>actors</original>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.tensorferry</groupId>
      <artifactId>tensorferry-tensors</artifactId>
    </dependency>
    <dependency>
      <groupId>org.apache.pekko</groupId>
      <artifactId>pekko-actor-typed_2.13</artifactId>
      <version>${pekko.version}</version>
    </dependency>
    <dependency>
      <groupId>org.jctools</groupId>
      <artifactId>jctools-core</artifactId>
    </dependency>
    <dependency>
      <groupId>io.micrometer</groupId>
      <artifactId>micrometer-core</artifactId>
      <optional>true</optional>
    </dependency>
  </dependencies>

  <build>
    <resources>
      <resource>
        <directory>${rewritten}/main/resources</directory>
      </resource>
      <resource>
        <directory>${rewritten}/main/resources</directory>
        <includes>
          <include>reference.conf</include>
        </includes>
        <targetPath>${known.settings}</targetPath>
      </resource>
    </resources>
  </build>
</project>
