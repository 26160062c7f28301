package devlake

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// Action is a line of a commit or a row of a checkpoint. One field is set.
type Action struct {
	Add        *Add        `json:"add,omitempty"        parquet:"add,optional"`
	Remove     *Remove     `json:"remove,omitempty"     parquet:"remove,optional"`
	MetaData   *MetaData   `json:"metaData,omitempty"   parquet:"metaData,optional"`
	Protocol   *Protocol   `json:"protocol,omitempty"   parquet:"protocol,optional"`
	Sidecar    *Sidecar    `json:"sidecar,omitempty"    parquet:"sidecar,optional"`
	CommitInfo *CommitInfo `json:"commitInfo,omitempty" parquet:"-"`
	CDC        *CDC        `json:"cdc,omitempty"        parquet:"-"`
}

// Add is an add action.
type Add struct {
	Path             string            `json:"path"                     parquet:"path"`
	PartitionValues  map[string]string `json:"partitionValues"          parquet:"partitionValues"`
	Size             int64             `json:"size"                     parquet:"size"`
	ModificationTime int64             `json:"modificationTime"         parquet:"modificationTime"`
	DataChange       bool              `json:"dataChange"               parquet:"dataChange"`
	Stats            string            `json:"stats,omitempty"          parquet:"stats,optional"`
	DeletionVector   *Vector           `json:"deletionVector,omitempty" parquet:"deletionVector,optional"`
}

// Remove is a remove action.
type Remove struct {
	Path              string  `json:"path"                        parquet:"path"`
	DeletionTimestamp int64   `json:"deletionTimestamp,omitempty" parquet:"deletionTimestamp,optional"`
	DataChange        bool    `json:"dataChange"                  parquet:"dataChange"`
	DeletionVector    *Vector `json:"deletionVector,omitempty"    parquet:"deletionVector,optional"`
}

// CDC is a cdc action, which names a file of change data.
type CDC struct {
	Path            string            `json:"path"`
	PartitionValues map[string]string `json:"partitionValues"`
	Size            int64             `json:"size"`
	DataChange      bool              `json:"dataChange"`
}

// Vector is a deletion vector descriptor.
type Vector struct {
	StorageType    string `json:"storageType"      parquet:"storageType"`
	PathOrInlineDv string `json:"pathOrInlineDv"   parquet:"pathOrInlineDv"`
	Offset         int32  `json:"offset,omitempty" parquet:"offset,optional"`
	SizeInBytes    int32  `json:"sizeInBytes"      parquet:"sizeInBytes"`
	Cardinality    int64  `json:"cardinality"      parquet:"cardinality"`
}

// MetaData is a metaData action.
type MetaData struct {
	ID               string            `json:"id"               parquet:"id"`
	Name             string            `json:"name,omitempty"   parquet:"name,optional"`
	Format           Format            `json:"format"           parquet:"format"`
	SchemaString     string            `json:"schemaString"     parquet:"schemaString"`
	PartitionColumns []string          `json:"partitionColumns" parquet:"partitionColumns,list"`
	Configuration    map[string]string `json:"configuration"    parquet:"configuration"`
	CreatedTime      int64             `json:"createdTime,omitempty" parquet:"createdTime,optional"`
}

// Format is how a table's data files are encoded.
type Format struct {
	Provider string            `json:"provider" parquet:"provider"`
	Options  map[string]string `json:"options"  parquet:"options"`
}

// Protocol is a protocol action.
type Protocol struct {
	MinReaderVersion int32    `json:"minReaderVersion"         parquet:"minReaderVersion"`
	MinWriterVersion int32    `json:"minWriterVersion"         parquet:"minWriterVersion"`
	ReaderFeatures   []string `json:"readerFeatures,omitempty" parquet:"readerFeatures,list,optional"`
	WriterFeatures   []string `json:"writerFeatures,omitempty" parquet:"writerFeatures,list,optional"`
}

// Sidecar is a V2 checkpoint's pointer to more rows.
type Sidecar struct {
	Path string `json:"path" parquet:"path"`
}

// CommitInfo is a commitInfo action.
type CommitInfo struct {
	Timestamp           int64             `json:"timestamp"`
	InCommitTimestamp   int64             `json:"inCommitTimestamp,omitempty"`
	Operation           string            `json:"operation"`
	OperationParameters map[string]string `json:"operationParameters,omitempty"`
	OperationMetrics    map[string]string `json:"operationMetrics,omitempty"`
	UserName            string            `json:"userName,omitempty"`
}

// NewMetaData describes a table with one column.
func NewMetaData(id string) *MetaData {
	return &MetaData{
		ID: id, Format: Format{"parquet", map[string]string{}}, PartitionColumns: []string{}, Configuration: map[string]string{},
		SchemaString: `{"type":"struct","fields":[{"name":"id","type":"long","nullable":true,"metadata":{}}]}`,
	}
}

// CommitPath is where a version lies under its table's root.
func CommitPath(version int64) string { return fmt.Sprintf("_delta_log/%020d.json", version) }

// Lines encodes actions as a commit.
func Lines(actions []Action) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	for _, action := range actions {
		_ = encoder.Encode(action) // plain data into memory cannot fail
	}
	return text.Bytes()
}
