// Step 1: the function app, its own storage, its monitoring and its roles.

@description('Name of the function app, unique in Azure.')
@minLength(3)
@maxLength(40)
param name string

param location string = resourceGroup().location

@description('Resource ids of the storage accounts that hold Delta tables.')
@minLength(1)
param lakeAccountIds string[]

@description('What the automatic vacuum does. Only "delete" gets the right to delete.')
@allowed(['dry-run', 'delete', 'publish'])
param vacuumMode string

@description('Whether vacuums also take expired log files.')
param vacuumLogs bool = false

@description('Whether vacuums also take empty folders, on an account with a hierarchical namespace.')
param vacuumFolders bool = false

@description('Instances that stay ready for events, and are billed while idle. With 0, the first event after a quiet spell can come minutes late.')
@minValue(0)
param alwaysReady int = 0

@description('Comma-separated container[/prefix] to search for existing tables.')
param discoverPrefixes string = ''

@description('Where the names of tables come from: the https:// address of a Unity Catalog, or container/path of a CSV file in the lake. A Databricks workspace must have the app\'s identity as a service principal.')
param catalog string = ''

@description('For a catalog that does not take Entra: its token, or better a Key Vault reference to it.')
@secure()
param catalogToken string = ''

@description('Further app settings, such as VACUUM_INCLUDE or VACUUM_MIN_RETENTION.')
param settings object = {}

@description('For the mode "publish": resource id of an Event Grid topic in the Event Grid schema.')
param vacuumTopicId string = ''

@description('Object id of a user or group that may read and write the ledger, for the command line.')
param operatorId string = ''

@description('Where alerts go. Without it they show only in Azure Monitor.')
param alertEmail string = ''

@description('For a lake behind a firewall: resource id of a subnet that is delegated to Microsoft.App/environments.')
param subnetId string = ''

var roles = loadJsonContent('modules/roles.json')
var publishes = !empty(vacuumTopicId)
var topicId = split(publishes ? vacuumTopicId : '////////none', '/')

resource storage 'Microsoft.Storage/storageAccounts@2023-05-01' = {
  name: 'ledger${uniqueString(resourceGroup().id, name)}'
  location: location
  kind: 'StorageV2'
  sku: { name: 'Standard_LRS' }
  properties: {
    allowBlobPublicAccess: false
    allowSharedKeyAccess: false
    defaultToOAuthAuthentication: true
    minimumTlsVersion: 'TLS1_2'
    supportsHttpsTrafficOnly: true
  }

  resource blobs 'blobServices' = {
    name: 'default'

    resource packages 'containers' = {
      name: 'packages'
    }

    resource deadLetters 'containers' = {
      name: 'dead-letters'
    }
  }
}

module monitoring 'modules/monitoring.bicep' = {
  name: '${name}-monitoring'
  params: { name: name, location: location, alertEmail: alertEmail, appId: app.id, principalId: app.identity.principalId }
}

resource plan 'Microsoft.Web/serverfarms@2023-12-01' = {
  name: name
  location: location
  kind: 'functionapp'
  sku: { name: 'FC1', tier: 'FlexConsumption' }
  properties: { reserved: true }
}

resource topic 'Microsoft.EventGrid/topics@2022-06-15' existing = if (publishes) {
  name: last(topicId)
  scope: resourceGroup(topicId[2], topicId[4])
}

resource app 'Microsoft.Web/sites@2023-12-01' = {
  name: name
  location: location
  kind: 'functionapp,linux'
  identity: { type: 'SystemAssigned' }
  properties: {
    serverFarmId: plan.id
    httpsOnly: true
    virtualNetworkSubnetId: empty(subnetId) ? null : subnetId
    functionAppConfig: {
      runtime: { name: 'custom', version: '1.0' }
      scaleAndConcurrency: {
        instanceMemoryMB: 2048
        maximumInstanceCount: 40
        alwaysReady: alwaysReady > 0 ? [{ name: 'function:BlobEvents', instanceCount: alwaysReady }] : []
      }
      deployment: {
        storage: {
          type: 'blobContainer'
          value: '${storage.properties.primaryEndpoints.blob}${storage::blobs::packages.name}'
          authentication: { type: 'SystemAssignedIdentity' }
        }
      }
    }
  }
}

resource lakes 'Microsoft.Storage/storageAccounts@2023-05-01' existing = [
  for id in lakeAccountIds: {
    name: last(split(id, '/'))
    scope: resourceGroup(split(id, '/')[2], split(id, '/')[4])
  }
]

// Endpoints are read and never built, since they differ by cloud and by DNS zone.
module appSettings 'modules/app-settings.bicep' = {
  name: '${name}-settings'
  params: {
    appName: app.name
    catalogToken: catalogToken
    lakeEndpoints: [for (id, i) in lakeAccountIds: lakes[i].properties.primaryEndpoints.blob]
    settings: union(
      settings,
      {
        AzureWebJobsStorage__credential: 'managedidentity'
        AzureWebJobsStorage__blobServiceUri: storage.properties.primaryEndpoints.blob
        AzureWebJobsStorage__queueServiceUri: storage.properties.primaryEndpoints.queue
        AzureWebJobsStorage__tableServiceUri: storage.properties.primaryEndpoints.table
        APPLICATIONINSIGHTS_CONNECTION_STRING: monitoring.outputs.connectionString
        APPLICATIONINSIGHTS_AUTHENTICATION_STRING: 'Authorization=AAD'
        VACUUM_MODE: vacuumMode
        DISCOVER_PREFIXES: discoverPrefixes
      },
      vacuumLogs ? { VACUUM_LOGS: 'true' } : {},
      vacuumFolders ? { VACUUM_FOLDERS: 'true' } : {},
      empty(catalog) ? {} : { CATALOG: catalog },
      publishes ? { VACUUM_TOPIC_ENDPOINT: topic.properties.endpoint } : {}
    )
  }
  dependsOn: [lakeAccess] // the role comes before the mode that needs it
}

// The host needs the first two for its keys, locks and queue; the ledger's tables need the third.
module ownAccess 'modules/storage-roles.bicep' = {
  name: '${name}-own-access'
  params: {
    accountName: storage.name
    principalId: app.identity.principalId
    roleIds: [roles.blobOwner, roles.queueContributor, roles.tableContributor]
  }
}

// Reader shows how long soft delete keeps a file, and gives neither data nor keys.
module lakeAccess 'modules/storage-roles.bicep' = [
  for id in lakeAccountIds: {
    name: '${name}-${uniqueString(id)}'
    scope: resourceGroup(split(id, '/')[2], split(id, '/')[4])
    params: {
      accountName: last(split(id, '/'))
      principalId: app.identity.principalId
      roleIds: [roles.reader, vacuumMode == 'delete' ? roles.blobContributor : roles.blobReader]
    }
  }
]

module topicAccess 'modules/topic-sender.bicep' = if (publishes) {
  name: '${name}-topic-access'
  scope: resourceGroup(topicId[2], topicId[4])
  params: { topicName: last(topicId), principalId: app.identity.principalId }
}

resource operatorAccess 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (!empty(operatorId)) {
  name: guid(storage.id, operatorId, roles.tableContributor)
  scope: storage
  properties: {
    principalId: operatorId
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', roles.tableContributor)
  }
}

output ledgerStorage string = storage.properties.primaryEndpoints.table
output lakeStorage string = appSettings.outputs.lakeStorage
output driftPage string = 'https://${app.properties.defaultHostName}/api/drift'
output appPrincipalId string = app.identity.principalId
