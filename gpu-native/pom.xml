<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>io.tensorferry</groupId>
    <artifactId>tensorferry-parent</artifactId>
    <version>0.1.0-SNAPSHOT</version>
  </parent>
  <artifactId>tensorferry-gpu-native</artifactId>
  <description>CUDA and HSA devices, and the HSA code-object loader.</description>

  <properties>
    <module.name>io.tensorferry.gpu</module.name>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.tensorferry</groupId>
      <artifactId>tensorferry-tensors</artifactId>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <!-- Relocates Jackson: see the parent. -->
      <plugin>
        <artifactId>maven-shade-plugin</artifactId>
      </plugin>
    </plugins>
  </build>
</project>
