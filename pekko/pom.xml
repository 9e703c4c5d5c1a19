<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>io.tensorferry</groupId>
    <artifactId>tensorferry-parent</artifactId>
    <version>0.1.0-SNAPSHOT</version>
  </parent>
  <artifactId>tensorferry-pekko-parent</artifactId>
  <packaging>pom</packaging>
  <description>Builds modules for Apache Pekko from their Akka sources.</description>

  <!-- Each has no source: its pom names its `original` and its dependencies. -->
  <modules>
    <module>actors</module>
    <module>streams</module>
    <module>cluster</module>
    <module>services</module>
    <module>versions</module>
    <module>examples</module>
    <module>tests</module>
  </modules>

  <properties>
    <pekko.version>1.7.0</pekko.version>
    <!-- Pekko's own. -->
    <slf4j.version>2.0.17</slf4j.version>
    <old.jackson.version>2.11.4</old.jackson.version>
    <original>none</original>
    <original.files>${original}/src/main/**</original.files>
    <rewritten>${project.build.directory}/rewritten</rewritten>
    <module.name>io.tensorferry.${original}</module.name>
    <!-- The originals are checked. -->
    <spotless.skip>true</spotless.skip>
    <checkstyle.skip>true</checkstyle.skip>
  </properties>

  <build>
    <sourceDirectory>${rewritten}/main/java</sourceDirectory>
    <testSourceDirectory>${rewritten}/test/java</testSourceDirectory>
    <resources>
      <resource>
        <directory>${rewritten}/main/resources</directory>
      </resource>
    </resources>
    <testResources>
      <testResource>
        <directory>${rewritten}/test/resources</directory>
      </testResource>
    </testResources>
    <plugins>
      <plugin>
        <artifactId>maven-antrun-plugin</artifactId>
        <version>3.1.0</version>
        <executions>
          <execution>
            <id>rewrite</id>
            <phase>generate-sources</phase>
            <goals>
              <goal>run</goal>
            </goals>
            <configuration>
              <target>
                <delete dir="${rewritten}"/>
                <!-- This encoding keeps every other byte as it is. -->
                <copy todir="${rewritten}" encoding="ISO-8859-1" includeEmptyDirs="false">
                  <fileset dir="${project.basedir}/../.." includes="${original.files}"/>
                  <filtermapper>
                    <replaceregex pattern="^[^/\\]+.src." replace=""/>
                    <replacestring from="akka" to="pekko"/>
                    <replacestring from="Akka" to="Pekko"/>
                  </filtermapper>
                  <filterchain>
                    <tokenfilter>
                      <filetokenizer/>
                      <!-- A class's name leads to a capital, and a setting's or an address does not. -->
                      <replaceregex pattern="(?&lt;![\w.])akka(?=(\.[a-z]\w*)*\.[A-Z])" replace="org.apache.pekko" flags="g"/>
                      <replaceregex pattern="\b([Aa])n Akka" replace="\1 Pekko" flags="g"/>
                      <replacestring from="akka" to="pekko"/>
                      <replacestring from="Akka" to="Pekko"/>
                    </tokenfilter>
                  </filterchain>
                </copy>
              </target>
            </configuration>
          </execution>
        </executions>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <executions>
          <!-- Without the lint profile's checks. -->
          <execution>
            <id>default-compile</id>
            <configuration>
              <fork>false</fork>
              <release>17</release>
              <compilerArgs combine.self="override"/>
              <annotationProcessorPaths combine.self="override"/>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
