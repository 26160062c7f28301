package sample

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"path/filepath"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/deltaledger/deltaledger/internal/dev/devlake"
)

// table writes a Delta table as an engine does: data first, then the commit.
type table struct {
	*lake
	path     string
	protocol *devlake.Protocol
	meta     *devlake.MetaData
	version  int64 // the last one committed
	live     []devlake.Action
}

func (l *lake) table(path string, id int) *table {
	return &table{
		lake: l, path: path, version: -1, protocol: &devlake.Protocol{MinReaderVersion: 1, MinWriterVersion: 2},
		meta: devlake.NewMetaData(fmt.Sprintf("5d1f0b7e-2c4a-4e63-9a58-%012d", id)),
	}
}

func (t *table) millis(ago time.Duration) int64 { return t.now.Add(-ago).UnixMilli() }

func (t *table) overwrite(ago time.Duration, operation string, files, bytes int64) {
	var removes []devlake.Action
	for _, old := range t.live {
		removes = append(removes, devlake.Action{Remove: &devlake.Remove{Path: old.Add.Path, DeletionTimestamp: t.millis(ago), DataChange: operation != "OPTIMIZE"}})
	}
	t.live = nil
	t.append(ago, operation, files, bytes, removes...)
}

func (t *table) append(ago time.Duration, operation string, files, bytes int64, actions ...devlake.Action) {
	for i := range files {
		name, data := fmt.Sprintf("part-%05d-v%d.parquet", i, t.version+1), t.parquet(i, bytes/files)
		t.write(t.path+"/"+name, ago, data)
		add := devlake.Action{Add: &devlake.Add{
			Path: name, PartitionValues: map[string]string{}, Size: data.size, ModificationTime: t.millis(ago), DataChange: operation != "OPTIMIZE",
		}}
		t.live, actions = append(t.live, add), append(actions, add)
	}
	t.commit(ago, operation, actions...)
}

func (t *table) commit(ago time.Duration, operation string, actions ...devlake.Action) {
	head := []devlake.Action{{CommitInfo: &devlake.CommitInfo{Timestamp: t.millis(ago), Operation: operation}}}
	if t.version++; t.version == 0 {
		t.meta.CreatedTime = t.millis(ago)
		head = append(head, devlake.Action{Protocol: t.protocol}, devlake.Action{MetaData: t.meta})
	}
	t.write(t.path+"/"+devlake.CommitPath(t.version), ago, content{head: devlake.Lines(append(head, actions...))})
}

// checkpoint is for a table that has removed nothing.
func (t *table) checkpoint(ago time.Duration) {
	type row struct {
		Add      *devlake.Add      `parquet:"add,optional"`
		MetaData *devlake.MetaData `parquet:"metaData,optional"`
		Protocol *devlake.Protocol `parquet:"protocol,optional"`
	}
	rows := []row{{Protocol: t.protocol}, {MetaData: t.meta}}
	for _, live := range t.live {
		rows = append(rows, row{Add: live.Add})
	}
	var file bytes.Buffer
	t.err = cmp.Or(t.err, parquet.Write(&file, rows))
	t.write(fmt.Sprintf("%s/_delta_log/%020d.checkpoint.parquet", t.path, t.version), ago, content{head: file.Bytes()})
	t.write(t.path+"/_delta_log/_last_checkpoint", ago, content{head: fmt.Appendf(nil, `{"version":%d,"size":%d}`, t.version, len(rows))})
}

func (t *table) redirect(ago time.Duration, to *table) {
	const feature = "redirectWriterOnly-preview"
	spec, specErr := json.Marshal(map[string]string{"sourcePath": filepath.Join(t.dir, t.path), "destPath": filepath.Join(t.dir, to.path)})
	property, err := json.Marshal(map[string]string{"type": "PathBasedRedirect", "state": "REDIRECT-READY", "spec": string(spec)})
	t.err, t.meta.Configuration["delta."+feature] = cmp.Or(t.err, specErr, err), string(property)
	t.protocol = &devlake.Protocol{MinReaderVersion: 1, MinWriterVersion: 7, WriterFeatures: []string{feature}}
	t.commit(ago, "SET TBLPROPERTIES", devlake.Action{Protocol: t.protocol}, devlake.Action{MetaData: t.meta})
}

// parquet is a data file of one row. Readers find the row through the footer, so the gap before that does no harm.
func (l *lake) parquet(id, size int64) content {
	type row struct {
		ID int64 `parquet:"id"`
	}
	var buffer bytes.Buffer
	if l.err = cmp.Or(l.err, parquet.Write(&buffer, []row{{id}})); l.err != nil {
		return content{}
	}
	const trailer = 8 // the footer's length, and "PAR1"
	file := buffer.Bytes()
	footer := len(file) - trailer - int(binary.LittleEndian.Uint32(file[len(file)-trailer:]))
	return content{head: file[:footer], tail: file[footer:], size: max(size/l.shrink, int64(len(file)))}
}
