<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>consumer</groupId>
    <artifactId>consumer</artifactId>
    <version>1</version>
  </parent>
  <artifactId>service</artifactId>
  <description>A service that holds Jackson 2.11.4 and its Scala module, and gets the nearest core.</description>

  <dependencies>
    <dependency>
      <groupId>consumer</groupId>
      <artifactId>hello</artifactId>
      <version>1</version>
    </dependency>
    <dependency>
      <groupId>io.tensorferry</groupId>
      <artifactId>tensorferry-cluster</artifactId>
    </dependency>
    <dependency>
      <groupId>io.tensorferry</groupId>
      <artifactId>tensorferry-gpu-native</artifactId>
    </dependency>
    <dependency>
      <groupId>com.typesafe.akka</groupId>
      <artifactId>akka-actor-typed_2.13</artifactId>
      <version>2.6.21</version>
    </dependency>
    <dependency>
      <groupId>com.fasterxml.jackson.module</groupId>
      <artifactId>jackson-module-scala_2.13</artifactId>
      <version>2.11.4</version>
    </dependency>
    <dependency>
      <groupId>com.fasterxml.jackson.dataformat</groupId>
      <artifactId>jackson-dataformat-cbor</artifactId>
      <version>2.11.4</version>
    </dependency>
  </dependencies>
</project>
