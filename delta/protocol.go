package delta

import "slices"

// Protocol is a table's protocol action.
type Protocol struct {
	reader, writer                 int64
	readerFeatures, writerFeatures []string
}

const (
	maxReaderVersion = 3
	maxWriterVersion = 7
)

// safeFeatures either leave files alone or are implemented here. It is an
// allow-list because engines ship features before they publish them.
var safeFeatures = []string{
	"allowColumnDefaults", "appendOnly", "changeDataFeed", "checkConstraints", "checkpointProtection",
	"clustering", "collations", "collations-preview", "columnMapping", "columnMappingUsageTracking",
	"deletionVectors", "domainMetadata", "generatedColumns", "geospatial", "geospatial-dev",
	"icebergCompatV1", "icebergCompatV2", "icebergCompatV3", "icebergWriterCompatV1",
	"icebergWriterCompatV3", "identityColumns",
	"inCommitTimestamp", "inCommitTimestamp-preview", "invariants", "materializePartitionColumns",
	"redirectReaderWriter-preview", "redirectWriterOnly-preview", // see [Metadata.Redirect]
	"rowTracking", "timestampNanos", "timestampNtz", "timestampWithoutTimezone", "typeWidening",
	"typeWidening-preview", "v2Checkpoint", "vacuumProtocolCheck", "variantShredding",
	"variantShredding-preview", "variantType", "variantType-preview",
}

// catalogFeatures let a catalog hold commits that the log folder lacks.
var catalogFeatures = []string{
	"catalogManaged", "catalogOwned", "catalogOwned-preview", "coordinatedCommits-preview",
	"managed-commit-dev", "managed-commit-preview", "managedCommit", "managedCommit-preview",
}

const useOwnEngine = "vacuum this table with the engine that writes it"

// Unreadable returns the reason why the table's files cannot be known, or nil.
func (p *Protocol) Unreadable() *Refusal {
	if p.reader < 1 || p.reader > maxReaderVersion {
		return refuse(ProtocolVersion, "the table needs reader protocol version %d, and only 1 to %d are known; %s",
			p.reader, maxReaderVersion, useOwnEngine)
	}
	for _, feature := range slices.Concat(p.readerFeatures, p.writerFeatures) {
		if slices.Contains(catalogFeatures, feature) {
			return refuse(CatalogManaged, "the table is catalog-managed (%s), so its newest commits may not be in storage; "+
				"vacuum it through its catalog", feature)
		}
	}
	return firstUnsafe(p.readerFeatures, ReaderFeature, "reader")
}

// Unvacuumable returns the reason why no file of a readable table may be
// deleted, or nil. A vacuum counts as a writer.
func (p *Protocol) Unvacuumable() *Refusal {
	if p.writer < 1 || p.writer > maxWriterVersion {
		return refuse(ProtocolVersion, "the table needs writer protocol version %d, and only 1 to %d are known; %s",
			p.writer, maxWriterVersion, useOwnEngine)
	}
	return firstUnsafe(p.writerFeatures, WriterFeature, "writer")
}

func firstUnsafe(features []string, cause Cause, list string) *Refusal {
	for _, feature := range features {
		if !slices.Contains(safeFeatures, feature) {
			return refuse(cause, "the table has the %s feature %.100q, which is not known to be safe; %s", list, feature, useOwnEngine)
		}
	}
	return nil
}

// supportsColumnMapping is true from the time that column mapping is first
// switched on, even after it is switched off.
func (p *Protocol) supportsColumnMapping() bool {
	const first, last = 5, 6 // the writer versions that imply the feature
	return first <= p.writer && p.writer <= last || slices.Contains(p.writerFeatures, "columnMapping")
}
