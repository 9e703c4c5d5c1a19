<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <!-- No parent: an import would bring its versions of Jackson, Akka and JUnit along. -->
  <groupId>io.tensorferry</groupId>
  <artifactId>tensorferry-bom</artifactId>
  <version>0.1.0-SNAPSHOT</version>
  <packaging>pom</packaging>
  <description>One version for all of Tensorferry's jars.</description>

  <licenses>
    <license>
      <name>Apache-2.0</name>
      <url>https://www.apache.org/licenses/LICENSE-2.0</url>
    </license>
  </licenses>

  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>io.tensorferry</groupId>
        <artifactId>tensorferry-protocol</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.tensorferry</groupId>
        <artifactId>tensorferry-verbs-native</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.tensorferry</groupId>
        <artifactId>tensorferry-tensors</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.tensorferry</groupId>
        <artifactId>tensorferry-gpu-native</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.tensorferry</groupId>
        <artifactId>tensorferry-actors</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.tensorferry</groupId>
        <artifactId>tensorferry-streams</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.tensorferry</groupId>
        <artifactId>tensorferry-cluster</artifactId>
        <version>${project.version}</version>
      </dependency>
      <dependency>
        <groupId>io.tensorferry</groupId>
        <artifactId>tensorferry-cli</artifactId>
        <version>${project.version}</version>
      </dependency>
    </dependencies>
  </dependencyManagement>

  <build>
    <pluginManagement>
      <plugins>
        <plugin>
          <artifactId>maven-install-plugin</artifactId>
          <version>3.1.4</version>
        </plugin>
        <plugin>
          <artifactId>maven-deploy-plugin</artifactId>
          <version>3.1.4</version>
        </plugin>
      </plugins>
    </pluginManagement>
  </build>
</project>
