<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>io.tensorferry</groupId>
    <artifactId>tensorferry-parent</artifactId>
    <version>0.1.0-SNAPSHOT</version>
  </parent>
  <artifactId>tensorferry-versions</artifactId>
  <description>Versions of a model: publish once, and every replica switches whole.</description>

  <properties>
    <module.name>io.tensorferry.versions</module.name>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.tensorferry</groupId>
      <artifactId>tensorferry-actors</artifactId>
    </dependency>
    <dependency>
      <groupId>io.tensorferry</groupId>
      <artifactId>tensorferry-cluster</artifactId>
      <optional>true</optional>
    </dependency>
    <dependency>
      <groupId>com.typesafe.akka</groupId>
      <artifactId>akka-actor-testkit-typed_2.13</artifactId>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <scope>test</scope>
    </dependency>
  </dependencies>
</project>
