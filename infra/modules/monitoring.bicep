param name string
param location string
param alertEmail string
param appId string
param principalId string

var roles = loadJsonContent('roles.json')

resource workspace 'Microsoft.OperationalInsights/workspaces@2023-09-01' = {
  name: '${name}-logs'
  location: location
  properties: { sku: { name: 'PerGB2018' }, retentionInDays: 30 }
}

resource insights 'Microsoft.Insights/components@2020-02-02' = {
  name: name
  location: location
  kind: 'web'
  properties: { Application_Type: 'web', WorkspaceResourceId: workspace.id, DisableLocalAuth: true }
}

// Not in main.bicep: Bicep before 0.32 would look for an `existing` component before this module has made it.
resource telemetryAccess 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  name: guid(insights.id, appId, roles.metricsPublisher)
  scope: insights
  properties: {
    principalId: principalId
    principalType: 'ServicePrincipal'
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', roles.metricsPublisher)
  }
}

resource people 'Microsoft.Insights/actionGroups@2023-01-01' = {
  name: name
  location: 'global'
  properties: {
    groupShortName: 'deltaledger'
    enabled: true
    emailReceivers: empty(alertEmail) ? [] : [{ name: 'email', emailAddress: alertEmail, useCommonAlertSchema: true }]
  }
}

// The timer logs one such line every five minutes.
var sweeps = 'traces | where message has "sweep" | extend line = parse_json(message) | where tostring(line.msg) == "sweep"'

// Each alert counts the rows of its query. One that lasts fires once, and resolves by itself.
var logAlerts = [
  {
    // Storage has no metric for a single queue, so the poison queue is watched through the host's log.
    name: 'poison-queue'
    severity: 2
    description: 'A job failed five times. The Reason column of its table says why.'
    query: 'traces | where message contains "deltaledger-work-poison"'
    firesOn: 'rows'
    lasts: false
  }
  {
    name: 'restore-raced-delete'
    severity: 0
    description: 'A commit added a file as it was being deleted. Run `deltaledger undelete TABLE` while soft delete still has it.'
    query: 'traces | where message contains "a commit added a file as it was being deleted"'
    firesOn: 'rows'
    lasts: false
  }
  {
    name: 'attention'
    severity: 2
    description: 'A table needs a person. `deltaledger drift --attention` says which, and why.'
    query: '${sweeps} | top 1 by timestamp desc | where toint(line.attention) > 0'
    firesOn: 'rows'
    lasts: true
  }
  {
    name: 'timer-stopped'
    severity: 1
    description: 'No sweep has ended for an hour, so vacuums, relists and the attention alert have stopped. Check that the app runs and can reach its ledger.'
    query: sweeps
    firesOn: 'silence'
    lasts: true
  }
]

resource alerts 'Microsoft.Insights/scheduledQueryRules@2022-06-15' = [
  for alert in logAlerts: {
    name: '${name}-${alert.name}'
    location: location
    properties: {
      description: alert.description
      severity: alert.severity
      enabled: true
      scopes: [insights.id]
      evaluationFrequency: 'PT15M'
      windowSize: alert.lasts ? 'PT1H' : 'PT15M'
      autoMitigate: alert.lasts
      skipQueryValidation: true // the table appears with the first trace
      criteria: {
        allOf: [
          {
            query: alert.query
            timeAggregation: 'Count'
            operator: alert.firesOn == 'silence' ? 'LessThanOrEqual' : 'GreaterThan'
            threshold: 0
          }
        ]
      }
      actions: { actionGroups: [people.id] }
    }
  }
]

resource workbook 'Microsoft.Insights/workbooks@2023-06-01' = {
  name: guid(insights.id, 'drift')
  location: location
  kind: 'shared'
  properties: {
    displayName: '${name}: drift and reclaimed bytes'
    category: 'workbook'
    sourceId: toLower(insights.id)
    serializedData: loadTextContent('workbook.json')
  }
}

output connectionString string = insights.properties.ConnectionString
