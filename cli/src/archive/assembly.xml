<?xml version="1.0" encoding="UTF-8"?>
<assembly xmlns="http://maven.apache.org/ASSEMBLY/2.2.0">
  <id>bin</id>
  <formats>
    <format>tar.gz</format>
  </formats>
  <files>
    <file>
      <source>${project.basedir}/../bin/tensorferry</source>
      <outputDirectory>bin</outputDirectory>
      <fileMode>0755</fileMode>
    </file>
    <file>
      <source>${project.build.directory}/tensorferry.jar</source>
      <outputDirectory>lib</outputDirectory>
      <fileMode>0644</fileMode>
    </file>
    <!-- Where bash-completion looks, given the folder of the command. -->
    <file>
      <source>${project.build.directory}/completion</source>
      <outputDirectory>share/bash-completion/completions</outputDirectory>
      <destName>tensorferry</destName>
      <fileMode>0644</fileMode>
    </file>
    <file>
      <source>${project.basedir}/../LICENSE</source>
      <fileMode>0644</fileMode>
    </file>
    <file>
      <source>${project.basedir}/src/archive/THIRD-PARTY</source>
      <fileMode>0644</fileMode>
    </file>
  </files>
</assembly>
