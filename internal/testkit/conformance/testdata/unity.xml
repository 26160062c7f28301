<!-- The jars of the Unity Catalog server, for .ci/tool. Its metrics are not used. -->
<ivy-module version="2.0">
  <info organisation="deltaledger" module="unity"/>
  <dependencies>
    <dependency org="io.unitycatalog" name="unitycatalog-server" rev="0.8.0" conf="default->default"/>
    <exclude org="com.linecorp.armeria" module="armeria-prometheus1"/>
    <override org="com.linecorp.armeria" rev="1.40.0"/>
  </dependencies>
</ivy-module>
