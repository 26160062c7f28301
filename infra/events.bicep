// Step 2, once the code is published: one lake account's events, sent to BlobEvents.

import { subjectsUnder } from 'modules/subjects.bicep'

@description('The name given to main.bicep, in this same resource group.')
param name string

@description('Resource id of the storage account that holds Delta tables.')
param lakeAccountId string

@description('The region of that account, where its system topic must be.')
param lakeLocation string

@description('The system topic that the account already has, if any. It needs a system-assigned identity.')
param existingTopicName string = ''

@description('Limits the events to one container. Each container gets a subscription of its own.')
param container string = ''

@description('Tables or folders, each as container/path, whose events are left out. The timer follows a busy table there for much less. Event Grid allows 23.')
@maxLength(23)
param excludedPrefixes string[] = []

@description('The subscription that already sends these events to the app, if it has another name than this template gives it.')
param existingSubscriptionName string = ''

var roles = loadJsonContent('modules/roles.json')
var lakeId = split(lakeAccountId, '/')
var suffix = uniqueString(lakeAccountId, container)
// A container's name can be too long, or hold a $. The whole account's subscription has the app's name.
var ownName = empty(container) ? name : '${name}-${uniqueString(container)}'

resource storage 'Microsoft.Storage/storageAccounts@2023-05-01' existing = {
  name: 'ledger${uniqueString(resourceGroup().id, name)}'
}

module topic 'modules/system-topic.bicep' = {
  name: '${name}-t-${suffix}'
  scope: resourceGroup(lakeId[2], lakeId[4])
  params: { lakeAccountId: lakeAccountId, location: lakeLocation, existingName: existingTopicName }
}

// On the account, which is the resource that a subscription names for its dead letters.
resource deadLetterAccess 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(storage.id, lakeAccountId, roles.blobContributor)
  scope: storage
  properties: {
    principalId: topic.outputs.principalId
    principalType: 'ServicePrincipal'
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', roles.blobContributor)
  }
}

module delivery 'modules/subscription.bicep' = {
  name: '${name}-s-${suffix}'
  scope: resourceGroup(lakeId[2], lakeId[4])
  params: {
    name: empty(existingSubscriptionName) ? ownName : existingSubscriptionName
    topicName: topic.outputs.name
    container: container
    excludedSubjects: subjectsUnder(excludedPrefixes)
    functionId: resourceId('Microsoft.Web/sites/functions', name, 'BlobEvents')
    deadLetterAccountId: storage.id
    deadLetterContainer: 'dead-letters'
    actionGroupId: resourceId('Microsoft.Insights/actionGroups', name)
  }
  dependsOn: [deadLetterAccess]
}
