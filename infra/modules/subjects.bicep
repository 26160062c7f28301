func partsOf(path string) string[] => filter(split(path, '/'), part => !empty(part))

func subjectOf(parts string[]) string =>
  '/blobServices/default/containers/${first(parts)}/${join(concat(split('blobs', '/'), skip(parts, 1)), '/')}/'

@export()
@description('How the subjects of events under each container/path begin. The last slash keeps lake/orders from matching lake/orders_2024.')
func subjectsUnder(paths string[]) string[] =>
  map(filter(paths, path => !empty(partsOf(path))), path => subjectOf(partsOf(path)))
