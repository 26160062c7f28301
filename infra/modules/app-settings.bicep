// A module, since only a module's parameter can collect the endpoints that a loop reads.
param appName string
param settings object
param lakeEndpoints string[]

// Apart from the settings, which the deployment's history shows.
@secure()
param catalogToken string

var lakeStorage = join(lakeEndpoints, ',')

resource app 'Microsoft.Web/sites@2023-12-01' existing = {
  name: appName
}

resource appSettings 'Microsoft.Web/sites/config@2023-12-01' = {
  parent: app
  name: 'appsettings'
  properties: union(settings, { LAKE_STORAGE: lakeStorage }, empty(catalogToken) ? {} : { CATALOG_TOKEN: catalogToken })
}

output lakeStorage string = lakeStorage
