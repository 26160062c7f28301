param name string
param topicName string
param container string
param excludedSubjects array
param functionId string
param deadLetterAccountId string
param deadLetterContainer string
param actionGroupId string

resource topic 'Microsoft.EventGrid/systemTopics@2022-06-15' existing = {
  name: topicName
}

resource events 'Microsoft.EventGrid/systemTopics/eventSubscriptions@2022-06-15' = {
  parent: topic
  name: name
  properties: {
    eventDeliverySchema: 'EventGridSchema'
    destination: {
      endpointType: 'AzureFunction'
      properties: { resourceId: functionId, maxEventsPerBatch: 1000, preferredBatchSizeInKilobytes: 1024 }
    }
    filter: {
      subjectBeginsWith: empty(container) ? '' : '/blobServices/default/containers/${container}/'
      // Spark commits by a rename, and one directory event stands for all the files in it.
      includedEventTypes: [
        'Microsoft.Storage.BlobCreated'
        'Microsoft.Storage.BlobDeleted'
        'Microsoft.Storage.BlobRenamed'
        'Microsoft.Storage.DirectoryRenamed'
        'Microsoft.Storage.DirectoryDeleted'
      ]
      advancedFilters: concat(
        // These announce an empty file, and another event follows with its size.
        [{ operatorType: 'StringNotIn', key: 'data.api', values: ['CreateFile', 'SftpCreate'] }],
        empty(excludedSubjects) ? [] : [{ operatorType: 'StringNotBeginsWith', key: 'subject', values: excludedSubjects }]
      )
    }
    retryPolicy: { maxDeliveryAttempts: 30, eventTimeToLiveInMinutes: 1440 }
    deadLetterWithResourceIdentity: {
      identity: { type: 'SystemAssigned' }
      deadLetterDestination: {
        endpointType: 'StorageBlob'
        properties: { resourceId: deadLetterAccountId, blobContainerName: deadLetterContainer }
      }
    }
  }
}

resource alerts 'Microsoft.Insights/metricAlerts@2018-03-01' = [
  for metric in ['DeadLetteredCount', 'DroppedEventCount']: {
    name: '${name}-${topicName}-${metric}'
    location: 'global'
    properties: {
      description: 'Blob events did not reach deltaledger. Its figures are off until the next relist; nothing is deleted wrongly.'
      severity: 2
      enabled: true
      scopes: [topic.id]
      evaluationFrequency: 'PT15M'
      windowSize: 'PT1H'
      criteria: {
        'odata.type': 'Microsoft.Azure.Monitor.SingleResourceMultipleMetricCriteria'
        allOf: [
          {
            criterionType: 'StaticThresholdCriterion'
            name: metric
            metricName: metric
            dimensions: [{ name: 'EventSubscriptionName', operator: 'Include', values: [events.name] }]
            timeAggregation: 'Total'
            operator: 'GreaterThan'
            threshold: 0
          }
        ]
      }
      actions: [{ actionGroupId: actionGroupId }]
    }
  }
]
