<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>spoolway.tests</groupId>
  <artifactId>flume-extras</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <!-- What Flume's jms source and morphline interceptor need, besides flume.xml. -->
    <dependency><groupId>org.apache.flume.flume-ng-sources</groupId><artifactId>flume-jms-source</artifactId><version>1.11.0</version>
      <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions></dependency>
    <dependency><groupId>org.apache.activemq</groupId><artifactId>activemq-broker</artifactId><version>5.16.7</version></dependency>
    <dependency><groupId>org.kitesdk</groupId><artifactId>kite-morphlines-core</artifactId><version>1.1.0</version></dependency>
    <!-- Reads LZO for Hadoop. -->
    <dependency><groupId>io.airlift</groupId><artifactId>aircompressor</artifactId><version>2.0.2</version></dependency>
  </dependencies>
</project>
