package rig

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"html"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/deltaledger/deltaledger/internal/address"
	"github.com/deltaledger/deltaledger/internal/azure/blobstore"
)

// listEntry is one element of a listing. Keys are unique, and give its order.
type listEntry struct{ name, key, xml string }

func (a *RetainingAccount) liveBlobs(ctx context.Context, prefix string) (blobs []blobstore.Blob, _ error) {
	for page, err := range blobstore.NewRoot(a.direct, a.rig.Container).Pages(ctx, blobstore.Query{Prefix: prefix}) {
		if err != nil {
			return nil, err
		}
		for _, blob := range page.Blobs {
			blob.WrittenAt = cmp.Or(a.oldTimes[blob.Name], blob.WrittenAt)
			blobs = append(blobs, blob)
		}
	}
	return blobs, nil
}

func (a *RetainingAccount) list(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	prefix, include := query.Get("prefix"), strings.Split(query.Get("include"), ",")
	if query.Has("showonly") && (!a.kind.Hierarchical || slices.Contains(include, "deleted")) || a.kind.Hierarchical && slices.Contains(include, "versions") {
		return refusal(http.StatusBadRequest, "InvalidQueryParameterValue")
	}
	for folder, _ := address.Parent(prefix); a.kind.Hierarchical && folder != "" && !a.isFolder(folder); folder, _ = address.Parent(folder) {
		if _, err := a.stat(r.Context(), folder); err == nil {
			return refusal(http.StatusConflict, "PathConflict") // Azure's code for this is not documented
		}
	}
	entries, err := a.entries(r.Context(), prefix, include, query.Get("showonly") == "deleted")
	if err != nil {
		return err
	}
	for i, entry := range entries {
		if query.Has("delimiter") && (strings.Contains(entry.name[len(prefix):], "/") || a.isFolder(entry.name)) {
			folder := entry.name + "/"
			folder = folder[:len(prefix)+strings.Index(folder[len(prefix):], "/")+1]
			entries[i] = listEntry{folder, a.sortKey(folder, ""), "<BlobPrefix><Name>" + html.EscapeString(folder) + "</Name></BlobPrefix>"}
		}
	}
	marker, err := hex.DecodeString(query.Get("marker"))
	if err != nil {
		return refusal(http.StatusBadRequest, "InvalidQueryParameterValue")
	}
	slices.SortFunc(entries, func(a, b listEntry) int { return cmp.Compare(a.key, b.key) })
	entries = slices.DeleteFunc(slices.Compact(entries), func(e listEntry) bool { return e.key < string(marker) })
	limit, _ := strconv.Atoi(query.Get("maxresults"))
	if limit, marker = cmp.Or(limit, blobstore.MaxPageSize), nil; len(entries) > limit {
		entries, marker = entries[:limit], []byte(entries[limit].key)
	}
	w.Header().Set("Date", a.now().Format(http.TimeFormat))
	fmt.Fprint(w, `<?xml version="1.0" encoding="utf-8"?><EnumerationResults><Blobs>`)
	for _, entry := range entries {
		fmt.Fprint(w, entry.xml)
	}
	fmt.Fprintf(w, "</Blobs><NextMarker>%x</NextMarker></EnumerationResults>", marker)
	return nil
}

func (a *RetainingAccount) sortKey(name, id string) string {
	if a.kind.Hierarchical {
		name = strings.ReplaceAll(name, "/", "\x01") // there a slash sorts lowest
	}
	return name + "\x00" + id
}

func (a *RetainingAccount) entries(ctx context.Context, prefix string, include []string, onlyDeleted bool) (entries []listEntry, _ error) {
	for _, entry := range a.retained {
		deleted := !entry.DeletedAt.IsZero()
		if strings.HasPrefix(entry.Name, prefix) && (onlyDeleted || !a.kind.Hierarchical && (!deleted || slices.Contains(include, "deleted")) &&
			(entry.Kind != blobstore.PreviousVersion || slices.Contains(include, "versions")) &&
			(entry.Kind != blobstore.SoftDeletedSnapshot || slices.Contains(include, "snapshots"))) {
			entries = append(entries, a.entry(entry.Retained, false))
		}
	}
	if onlyDeleted {
		return entries, nil
	}
	for _, folder := range a.folders {
		if strings.HasPrefix(folder.Name, prefix) {
			entries = append(entries, a.entry(blobstore.Retained{Blob: folder, Kind: blobstore.SoftDeletedFolder}, true))
		}
	}
	blobs, err := a.liveBlobs(ctx, prefix)
	for _, blob := range blobs {
		entries = append(entries, a.entry(blobstore.Retained{Blob: blob, ID: a.versions[blob.Name]}, true))
	}
	return entries, err
}

func (a *RetainingAccount) entry(e blobstore.Retained, live bool) listEntry {
	element := func(name string, value any) string {
		if at, ok := value.(time.Time); ok {
			value = at.Format(http.TimeFormat)
		}
		return fmt.Sprintf("<%s>%s</%[1]s>", name, html.EscapeString(fmt.Sprint(value)))
	}
	head := element("Name", e.Name)
	switch {
	case e.ID == "":
	case a.kind.Hierarchical:
		head += element("DeletionId", e.ID)
	case e.Kind == blobstore.SoftDeletedSnapshot:
		head += element("Snapshot", e.ID)
	case live:
		head += element("VersionId", e.ID) + element("IsCurrentVersion", true)
	default:
		head += element("VersionId", e.ID)
	}
	properties := element("Last-Modified", e.WrittenAt) + element("Etag", e.ETag) + element("Content-Length", e.Bytes) + element("AccessTier", e.Tier)
	if !e.TierSince.IsZero() {
		properties += element("AccessTierChangeTime", e.TierSince)
	}
	if e.Kind == blobstore.SoftDeletedFolder {
		properties += element("ResourceType", "directory")
	} else if a.kind.Hierarchical {
		properties += element("ResourceType", "file")
	}
	if !e.DeletedAt.IsZero() {
		head += element("Deleted", true)
		properties += element("DeletedTime", e.DeletedAt) + element("RemainingRetentionDays", int((e.ExpiresAt.Sub(a.now())-1)/Day))
	}
	return listEntry{e.Name, a.sortKey(e.Name, e.ID), "<Blob>" + head + "<Properties>" + properties + "</Properties></Blob>"}
}
