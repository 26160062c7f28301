<!-- Delta Kernel for the benchmark. `.ci/tool kernel` installs it. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>deltaledger</groupId>
  <artifactId>kernel-peer</artifactId>
  <version>1</version>
  <dependencies>
    <dependency><groupId>io.delta</groupId><artifactId>delta-kernel-api</artifactId><version>4.4.1</version></dependency>
    <dependency><groupId>io.delta</groupId><artifactId>delta-kernel-defaults</artifactId><version>4.4.1</version></dependency>
  </dependencies>
</project>
