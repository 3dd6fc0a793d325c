<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>spoolway.tests</groupId>
  <artifactId>flume-hbase</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <!-- An HBase server, its client, and Flume's sink. -->
    <dependency><groupId>org.apache.hbase</groupId><artifactId>hbase-server</artifactId><version>2.6.4-hadoop3</version></dependency>
    <dependency><groupId>org.apache.flume.flume-ng-sinks</groupId><artifactId>flume-ng-hbase2-sink</artifactId><version>1.11.0</version>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions></dependency>
  </dependencies>
</project>
