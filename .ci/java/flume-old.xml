<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>spoolway.tests</groupId>
  <artifactId>flume-old</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <!-- The oldest Flume that plugins run on. The test plugins are compiled against it. -->
    <dependency><groupId>org.apache.flume</groupId><artifactId>flume-ng-core</artifactId><version>1.6.0</version></dependency>
  </dependencies>
</project>
